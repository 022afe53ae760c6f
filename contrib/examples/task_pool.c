/* Ranks share out work with no MPI: each takes the next task by an atomic add on rank 0's memory,
 * and puts its result there. Rank 0 works too, and serves the others meanwhile.
 *
 *     cc task_pool.c $(pkg-config --cflags --libs moor) -o task_pool
 *     mpirun -n 4 ./task_pool
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <moor/moor.h>

enum { tasks = 100, numbers_per_task = 10000 };
enum { key_tag, finished_tag };

static struct pool {
    uint64_t next_task;
    uint64_t primes[tasks];
} pool;

static moor_key key;
static int has_key;
static uint32_t finished;

static void check(int status) {
    if (status == MOOR_SUCCESS) return;
    fprintf(stderr, "task_pool: %s\n", moor_last_error());
    exit(1);
}

static void receive(void* user, uint32_t from, unsigned tag, const void* data, size_t length) {
    (void)user, (void)from;
    if (tag == finished_tag) ++finished;
    if (tag == key_tag && length == sizeof key) {
        memcpy(&key, data, sizeof key);
        has_key = 1;
    }
}

static void lost(void* user, uint32_t rank, const char* reason) {
    (void)user;
    fprintf(stderr, "task_pool: lost rank %" PRIu32 ": %s\n", rank, reason);
    exit(1);
}

static uint64_t count_primes(uint64_t first, uint64_t end) {
    uint64_t count = 0;
    for (uint64_t number = first < 2 ? 2 : first; number < end; ++number) {
        uint64_t divisor = 2;
        while (divisor * divisor <= number && number % divisor != 0) ++divisor;
        count += divisor * divisor > number;
    }
    return count;
}

static void work(moor_messenger* link) {
    for (;;) {
        uint64_t task = 0;
        check(moor_atomic64(link, &key, offsetof(struct pool, next_task), MOOR_ATOMIC_ADD, 1, &task,
                            NULL));
        if (task >= tasks) return;
        const uint64_t count = count_primes(task * numbers_per_task, (task + 1) * numbers_per_task);
        check(moor_put(link, &key, offsetof(struct pool, primes) + task * sizeof count, &count,
                       sizeof count, NULL));
    }
}

int main(void) {
    moor_context* context = NULL;
    moor_messenger* link = NULL;
    const moor_recipient recipient = {.receive = receive, .lost = lost};
    check(moor_open(NULL, &context));
    check(moor_messenger_create(context, NULL, &recipient, &link));
    const uint32_t ranks = moor_messenger_ranks(link);
    const int is_first = moor_messenger_rank(link) == 0;

    if (is_first) {
        check(moor_expose(link, &pool, sizeof pool,
                          MOOR_ACCESS_REMOTE_WRITE | MOOR_ACCESS_REMOTE_ATOMIC, &key));
        for (uint32_t to = 0; to < ranks; ++to) {
            check(moor_send(link, to, key_tag, &key, sizeof key, NULL));
        }
    }
    while (!has_key) check(moor_progress(link, NULL));
    work(link);
    check(moor_send(link, 0, finished_tag, NULL, 0, NULL));

    if (is_first) {
        while (finished < ranks) check(moor_progress(link, NULL));
        check(moor_withdraw(link, &key));
        uint64_t total = 0;
        for (int task = 0; task < tasks; ++task) total += pool.primes[task];
        printf("%" PRIu64 " primes below %d\n", total, tasks * numbers_per_task);
    }
    moor_messenger_destroy(link);
    moor_close(context);
    return 0;
}
