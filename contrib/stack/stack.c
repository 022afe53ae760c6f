/* moor delivers each rank's messages in order. This adds the matching of messages to receives. */
#include "stack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <moor/moor.h>

struct message {
    TAILQ_ENTRY(message) link;
    unsigned from;
    unsigned tag;
    size_t length;
    char data[];
};

static TAILQ_HEAD(, message) arrived = TAILQ_HEAD_INITIALIZER(arrived);
static moor_messenger* messenger;
static const char* own_error;

static void keep(void* user, uint32_t from, unsigned tag, const void* data, size_t length) {
    (void)user;
    struct message* kept = malloc(sizeof *kept + length);
    if (kept == NULL) {
        own_error = "out of memory";
        return;
    }
    *kept = (struct message){.from = from, .tag = tag, .length = length};
    memcpy(kept->data, data, length);
    TAILQ_INSERT_TAIL(&arrived, kept, link);
}

static void note_loss(void* user, uint32_t rank, const char* reason) {
    (void)user, (void)rank, (void)reason;
    own_error = "another rank has died";
}

static struct message* find(unsigned from, unsigned tag) {
    struct message* each = TAILQ_FIRST(&arrived);
    while (each != NULL && (each->from != from || each->tag != tag)) each = TAILQ_NEXT(each, link);
    return each;
}

int stack_init(void) {
    const moor_recipient recipient = {.receive = keep, .lost = note_loss};
    moor_context* context = NULL;
    int status = moor_open(NULL, &context);
    if (status == 0) status = moor_messenger_create(context, NULL, &recipient, &messenger);
    moor_close(context); /* The messenger keeps it. */
    return status;
}

void stack_finalize(void) {
    moor_messenger_destroy(messenger);
    messenger = NULL;
    for (struct message *each = TAILQ_FIRST(&arrived), *next = NULL; each != NULL; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
    TAILQ_INIT(&arrived);
}

unsigned stack_rank(void) {
    return moor_messenger_rank(messenger);
}

unsigned stack_ranks(void) {
    return moor_messenger_ranks(messenger);
}

int stack_send(unsigned to, unsigned tag, const void* data, size_t length) {
    return moor_send(messenger, to, tag, data, length, NULL);
}

int stack_receive(unsigned from, unsigned tag, void* data, size_t length) {
    struct message* found = NULL;
    while ((found = find(from, tag)) == NULL) {
        if (own_error != NULL || moor_progress(messenger, NULL) != 0) return 1;
    }
    if (found->length != length) {
        own_error = "the message has another length";
        return 1;
    }
    memcpy(data, found->data, length);
    TAILQ_REMOVE(&arrived, found, link);
    free(found);
    return 0;
}

const char* stack_error(void) {
    return own_error != NULL ? own_error : moor_last_error();
}
