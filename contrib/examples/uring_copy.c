/* Copies standard input to standard output with io_uring's fixed reads and writes, from ordinary
 * heap memory. moor registers a buffer on its first use, and notices when it is freed.
 *
 *     cc uring_copy.c uring_pins.c $(pkg-config --cflags --libs moor liburing) -o uring_copy
 *     MOOR_MCA_stats=1 ./uring_copy <FILE >COPY
 */
#include <err.h>
#include <errno.h>
#include <liburing.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include <moor/moor.h>

#include "uring_pins.h"

enum { chunk_size = 256 * 1024 };

static void check_moor(int status) {
    if (status != MOOR_SUCCESS) errx(EXIT_FAILURE, "%s", moor_last_error());
}

/* Passes on a result that is not a negated errno. */
static int check_uring(int result, const char* action) {
    errno = -result;
    if (result < 0) err(EXIT_FAILURE, "%s", action);
    return result;
}

/* Does one read or write, and returns the bytes moved. */
static unsigned transfer(struct io_uring* ring, moor_mpool* pool, bool reading, char* data,
                         unsigned length) {
    moor_region* region = NULL;
    check_moor(moor_mpool_acquire(pool, data, length, MOOR_ACCESS_LOCAL_WRITE, &region));
    const int index = uring_pins_index(moor_region_handle(region));

    const __u64 current_offset = (__u64)-1;
    struct io_uring_sqe* request = io_uring_get_sqe(ring);
    if (reading) {
        io_uring_prep_read_fixed(request, STDIN_FILENO, data, length, current_offset, index);
    } else {
        io_uring_prep_write_fixed(request, STDOUT_FILENO, data, length, current_offset, index);
    }
    check_uring(io_uring_submit(ring), "submit");
    struct io_uring_cqe* completion = NULL;
    check_uring(io_uring_wait_cqe(ring, &completion), "wait");
    const int moved = check_uring(completion->res, reading ? "read" : "write");
    io_uring_cqe_seen(ring, completion);

    moor_mpool_release(pool, region);
    return (unsigned)moved;
}

int main(void) {
    struct io_uring ring;
    moor_registrar pins;
    check_uring(io_uring_queue_init(2, &ring, 0), "io_uring");
    check_uring(-uring_pins_open(&ring, &pins), "io_uring's buffer table");

    moor_context* context = NULL;
    moor_mpool* pool = NULL;
    check_moor(moor_open(NULL, &context));
    check_moor(moor_mpool_create(context, NULL, &pins, &pool));

    for (unsigned length = 1; length > 0;) {
        char* chunk = malloc(chunk_size);
        if (chunk == NULL) err(EXIT_FAILURE, "malloc");
        length = transfer(&ring, pool, true, chunk, chunk_size);
        for (unsigned done = 0; done < length;) {
            done += transfer(&ring, pool, false, chunk + done, length - done);
        }
        free(chunk);
    }

    moor_mpool_destroy(pool);
    moor_close(context);
    uring_pins_close(&pins);
    io_uring_queue_exit(&ring);
    return EXIT_SUCCESS;
}
