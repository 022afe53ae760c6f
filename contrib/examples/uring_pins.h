/* A registrar that pins memory as an io_uring's registered buffers. */
#ifndef URING_PINS_H
#define URING_PINS_H

#include <moor/moor.h>

#ifdef __cplusplus
extern "C" {
#endif

struct io_uring;

/* Gives the ring an empty table of buffers for `out` to fill. Returns 0 or an errno. */
int uring_pins_open(struct io_uring* ring, moor_registrar* out);
/* Call it after the pool is destroyed. */
void uring_pins_close(const moor_registrar* pins);

/* The buf_index of fixed reads and writes, from what moor_region_handle() returns. */
int uring_pins_index(const void* handle);

#ifdef __cplusplus
}
#endif

#endif
