#include "uring_pins.h"

#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { table_size = 1024 };

struct uring_pins {
    struct io_uring* ring;
    pthread_mutex_t mutex; /* moor unpins from any thread. */
    unsigned vacant_count;
    unsigned vacant[table_size];
};

static int set_buffer(struct uring_pins* pins, unsigned index, struct iovec buffer) {
    const int result = io_uring_register_buffers_update_tag(pins->ring, index, &buffer, NULL, 1);
    return result < 0 ? -result : 0;
}

static int pin(void* user, void* base, size_t length, unsigned access, void** handle) {
    struct uring_pins* pins = user;
    (void)access;       /* io_uring always pins for writing. */
    int cause = EAGAIN; /* With a full table, this makes moor evict. */
    pthread_mutex_lock(&pins->mutex);
    if (pins->vacant_count > 0) {
        const unsigned index = pins->vacant[pins->vacant_count - 1];
        cause = set_buffer(pins, index, (struct iovec){base, length});
        if (cause == 0) --pins->vacant_count;
        *handle = (void*)(uintptr_t)index;
    }
    pthread_mutex_unlock(&pins->mutex);
    return cause;
}

static void unpin(void* user, void* handle) {
    struct uring_pins* pins = user;
    const unsigned index = (unsigned)uring_pins_index(handle);
    pthread_mutex_lock(&pins->mutex);
    set_buffer(pins, index, (struct iovec){NULL, 0});
    pins->vacant[pins->vacant_count++] = index;
    pthread_mutex_unlock(&pins->mutex);
}

int uring_pins_open(struct io_uring* ring, moor_registrar* out) {
    const int result = io_uring_register_buffers_sparse(ring, table_size);
    if (result < 0) return -result;
    struct uring_pins* pins = malloc(sizeof *pins);
    if (pins == NULL) return ENOMEM;

    *pins = (struct uring_pins){ring, PTHREAD_MUTEX_INITIALIZER, table_size, {0}};
    for (unsigned index = 0; index < table_size; ++index) pins->vacant[index] = index;
    *out = (moor_registrar){pins, pin, unpin};
    return 0;
}

void uring_pins_close(const moor_registrar* pins) {
    free(pins->user);
}

int uring_pins_index(const void* handle) {
    return (int)(uintptr_t)handle;
}
