/* moor's C API. Calls return 0 or a status, and are safe from any thread.
 * None is a cancellation point. */
#ifndef MOOR_H
#define MOOR_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum moor_status {
    MOOR_SUCCESS = 0,
    MOOR_FAILURE = 1,
    MOOR_BAD_PARAMETER = 2,
    MOOR_OUT_OF_RESOURCE = 3, /* A limit was reached, and nothing more can be evicted. */
    MOOR_NOT_AVAILABLE = 4,   /* No component can do this here. */
    MOOR_BAD_ADDRESS = 5,     /* The memory is absent, or forbids that access. */
    MOOR_UNREACHABLE = 6      /* The peer cannot be reached, or is gone. */
};

/* A status as it is spelt above, and in words. Never NULL. */
const char* moor_status_name(int status);
const char* moor_status_text(int status);

/* Why this thread's last failed call failed. Valid until its next one fails. Never NULL. */
const char* moor_last_error(void);

typedef struct moor_context moor_context;

/* `params` holds strings of the form "name=value" and ends with NULL, or is NULL itself.
 * Needs no launcher and no device. */
int moor_open(const char* const* params, moor_context** out);
/* Pools that are left keep the context alive until they are destroyed. Ignores NULL. */
void moor_close(moor_context* context);

/* Says that the pages under these bytes are about to go away. Takes no lock and allocates nothing,
 * so it is safe inside an allocator. */
void moor_invalidate(moor_context* context, const void* address, size_t length);

/* What may be done to a region besides reading it locally. Combine them with |. */
enum moor_access {
    MOOR_ACCESS_LOCAL_READ = 0,
    MOOR_ACCESS_LOCAL_WRITE = 1,
    MOOR_ACCESS_REMOTE_READ = 2,
    MOOR_ACCESS_REMOTE_WRITE = 4,
    MOOR_ACCESS_REMOTE_ATOMIC = 8,
    MOOR_ACCESS_ALL = 15
};

/* Pins whole pages for a pool. Of moor's calls, these may make only moor_invalidate.
 * With memory_host_reports, they must not act on pthread_cancel; otherwise moor puts it off. */
typedef struct {
    void* user;
    /* Returns 0 or an errno. After ENOMEM or EAGAIN, the pool evicts and tries again. */
    int (*pin)(void* user, void* base, size_t length, unsigned access, void** handle);
    /* Called at any time and from any thread, moor's own included. */
    void (*unpin)(void* user, void* handle);
} moor_registrar;

typedef struct moor_mpool moor_mpool;
typedef struct moor_region moor_region;

/* Makes a registration cache. `component` is "grdma", "rcache" or another's name; NULL selects.
 * The registrar is copied. */
int moor_mpool_create(moor_context* context, const char* component, const moor_registrar* registrar,
                      moor_mpool** out);
/* Unpins all of its regions. Ignores NULL. */
void moor_mpool_destroy(moor_mpool* pool);

/* Finds or makes a region that covers these bytes, and keeps it pinned until it is released.
 * When nothing more can be evicted, promptly returns MOOR_OUT_OF_RESOURCE and prints nothing. */
int moor_mpool_acquire(moor_mpool* pool, const void* address, size_t length, unsigned access,
                       moor_region** out);
/* Any thread may release what another acquired. Ignores a NULL region.
 * Releasing twice is an error, like freeing twice: a region may then be unpinned while held. */
void moor_mpool_release(moor_mpool* pool, moor_region* region);
/* What the registrar's pin made, or NULL for a NULL region. */
void* moor_region_handle(const moor_region* region);

typedef struct moor_buffer moor_buffer;

/* Allocates whole, zeroed pages and keeps them pinned. They lie on the NUMA node of `adapter`
 * (such as "mlx5_0") or, if that is NULL, of this process. Placement is advice: an unknown name
 * is no error. */
int moor_mpool_allocate(moor_mpool* pool, size_t length, unsigned access, const char* adapter,
                        moor_buffer** out);
/* Call it before the pool is destroyed. Ignores NULL. */
void moor_buffer_free(moor_buffer* buffer);
void* moor_buffer_address(const moor_buffer* buffer);
const moor_region* moor_buffer_region(const moor_buffer* buffer);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
