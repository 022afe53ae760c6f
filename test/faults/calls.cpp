// The functions that can be made to fail, and how each one says that it has.
//
// Left out are those that cannot fail on good arguments, such as close, munmap and timerfd_settime.
#include <cerrno>
#include <cstddef>

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <linux/userfaultfd.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "test/faults/injector.hpp"

namespace moor::test {
namespace {

/// These functions take at most six integers or pointers, so one signature serves for all.
using word = std::intptr_t;
using arguments = std::array<word, 6>;
using function = word (*)(word, word, word, word, word, word);

word minus_one(int cause) {
    return errno = cause, -1;
}
word null(int cause) {
    return errno = cause, 0;
}
word the_errno(int cause) {
    return errno = cause;
}
word minus_errno(int cause) {
    return -cause;
}

function find_real(const char* name) {
    auto* found = ::dlsym(RTLD_NEXT, name);
    // Only plug-ins load rdma-core, and keep it to themselves.
    if (found == nullptr) found = ::dlsym(::dlopen("librdmacm.so.1", RTLD_NOW), name);
    return reinterpret_cast<function>(found);
}

word call(function real, const arguments& given) {
    return real(given[0], given[1], given[2], given[3], given[4], given[5]);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CALLER reinterpret_cast<std::uintptr_t>(__builtin_return_address(0))

/// Defines the symbol `name`. The statements see `real` and its arguments, `given`.
#define INTERPOSE(name, ...)                                                                       \
    extern "C" [[gnu::visibility("default")]] word interposed_##name(word, word, word, word, word, \
                                                                     word) __asm__(#name);         \
    word interposed_##name(word a, word b, word c, word d, word e, word f) {                       \
        static const function real = find_real(#name);                                             \
        const arguments given{a, b, c, d, e, f};                                                   \
        __VA_ARGS__                                                                                \
    }

#define MAY_FAIL(name, result, ...)                            \
    static constexpr fallible name##_call{#name, __VA_ARGS__}; \
    if (const int cause = injector::verdict(name##_call, CALLER)) return result(cause);

#define FALLIBLE(name, result, ...) \
    INTERPOSE(name, MAY_FAIL(name, result, {__VA_ARGS__}) return call(real, given);)

/// Once an adapter has been removed, its objects are gone and destroying them fails.
#define RELEASING(name, result)                             \
    INTERPOSE(name, const word outcome = call(real, given); \
              MAY_FAIL(name, result, {EIO}, false) return outcome;)

/// Replaces an entry of a device's table. The guest's devices all have the same driver.
#define FALLIBLE_ENTRY(table, name, result, ...)                              \
    static function real_##name = nullptr;                                    \
    real_##name = reinterpret_cast<function>(as_word((table).name));          \
    (table).name = reinterpret_cast<decltype((table).name)>(                  \
        as_word(+[](word a, word b, word c, word d, word e, word f) -> word { \
            MAY_FAIL(ibv_##name, result, {__VA_ARGS__})                       \
            return real_##name(a, b, c, d, e, f);                             \
        }));
// NOLINTEND(bugprone-macro-parentheses)

template <class Function>
word as_word(Function* pointer) {
    return reinterpret_cast<word>(pointer);
}

/// These calls are inline functions, which go through the device's tables.
word with_fallible_tables(word opened) {
    auto* const device = reinterpret_cast<ibv_context*>(opened);
    if (device == nullptr) return opened;
    FALLIBLE_ENTRY(device->ops, poll_cq, minus_one, EIO)
    FALLIBLE_ENTRY(device->ops, req_notify_cq, the_errno, EIO)
    FALLIBLE_ENTRY(device->ops, post_send, the_errno, ENOMEM)
    FALLIBLE_ENTRY(device->ops, post_recv, the_errno, ENOMEM)
    FALLIBLE_ENTRY(device->ops, post_srq_recv, the_errno, ENOMEM)
    FALLIBLE_ENTRY(*verbs_get_ctx(device), query_port, the_errno, EIO)
    return opened;
}

} // namespace

// clang-format off
FALLIBLE(open,             minus_one, EMFILE, EACCES)
FALLIBLE(openat,           minus_one, EMFILE)
FALLIBLE(fopen64,          null,      EMFILE)
FALLIBLE(pread,            minus_one, EIO)
FALLIBLE(readlink,         minus_one, EACCES)
FALLIBLE(realpath,         null,      EIO)
FALLIBLE(access,           minus_one, EIO)
FALLIBLE(stat,             minus_one, EIO)
FALLIBLE(lstat,            minus_one, EIO)
FALLIBLE(fstat,            minus_one, EIO)
FALLIBLE(fchmod,           minus_one, EPERM)
FALLIBLE(ftruncate,        minus_one, ENOSPC)
FALLIBLE(fallocate,        minus_one, ENOSPC, EINTR)
FALLIBLE(unlink,           minus_one, EIO)
FALLIBLE(fcntl,            minus_one, ENOLCK)
FALLIBLE(ioctl,            minus_one, ENOMEM)
FALLIBLE(mmap,             minus_one, ENOMEM)
FALLIBLE(madvise,          minus_one, EINVAL)
FALLIBLE(memfd_create,     minus_one, EMFILE)
FALLIBLE(process_vm_readv, minus_one, EPERM, ENOMEM)
FALLIBLE(process_vm_writev, minus_one, EPERM, ENOMEM)
FALLIBLE(setrlimit,        minus_one, EPERM)
FALLIBLE(getrandom,        minus_one, ENOSYS)
FALLIBLE(getentropy,       minus_one, ENOSYS)
FALLIBLE(pthread_create,   the_errno, EAGAIN)
FALLIBLE(eventfd,          minus_one, EMFILE)
FALLIBLE(timerfd_create,   minus_one, EMFILE)
FALLIBLE(epoll_create1,    minus_one, EMFILE)
FALLIBLE(epoll_wait,       minus_one, EINTR)
FALLIBLE(poll,             minus_one, ENOMEM, EINTR)
FALLIBLE(socket,           minus_one, EMFILE, ENOBUFS)
FALLIBLE(bind,             minus_one, EADDRINUSE)
FALLIBLE(listen,           minus_one, EADDRINUSE)
FALLIBLE(accept4,          minus_one, EMFILE, ENOMEM)
FALLIBLE(connect,          minus_one, ENOBUFS, EACCES)
FALLIBLE(send,             minus_one, ENOBUFS)
FALLIBLE(sendto,           minus_one, ENOBUFS)
FALLIBLE(sendmsg,          minus_one, ENOBUFS, EACCES)
FALLIBLE(recv,             minus_one, ENOMEM)
FALLIBLE(recvmsg,          minus_one, ENOMEM)
FALLIBLE(getsockopt,       minus_one, EACCES)
FALLIBLE(setsockopt,       minus_one, EACCES)
FALLIBLE(getsockname,      minus_one, ENOBUFS)
FALLIBLE(getifaddrs,       minus_one, EMFILE)

// A userfaultfd has no disk behind it.
INTERPOSE(read,
    if (given[2] != sizeof(uffd_msg)) { MAY_FAIL(read, minus_one, {EIO, EINTR}) }
    return call(real, given);)

INTERPOSE(epoll_ctl,
    if (given[1] == EPOLL_CTL_ADD) { MAY_FAIL(epoll_ctl, minus_one, {ENOSPC}) }
    return call(real, given);)

INTERPOSE(syscall,
    if (given[0] == SYS_userfaultfd) { MAY_FAIL(userfaultfd, minus_one, {EPERM}) }
    if (given[0] == SYS_membarrier)  { MAY_FAIL(membarrier, minus_one, {ENOMEM}, false) }
    if (given[0] == SYS_futex)       { MAY_FAIL(futex, minus_one, {EINTR}) }
    return call(real, given);)

INTERPOSE(ibv_open_device,
    MAY_FAIL(ibv_open_device, null, {EMFILE})
    return with_fallible_tables(call(real, given));)

FALLIBLE(ibv_get_device_list,     null,        ENOSYS)
FALLIBLE(ibv_fork_init,           the_errno,   ENOMEM)
FALLIBLE(ibv_query_device,        the_errno,   EIO)
FALLIBLE(ibv_query_pkey,          minus_one,   EMFILE)
FALLIBLE(_ibv_query_gid_ex,       the_errno,   EIO)
FALLIBLE(_ibv_query_gid_table,    minus_errno, ENOMEM)
FALLIBLE(ibv_get_async_event,     minus_one,   EIO)
FALLIBLE(ibv_alloc_pd,            null,        ENOMEM)
FALLIBLE(ibv_reg_mr,              null,        ENOMEM, EFAULT)
FALLIBLE(ibv_reg_mr_iova2,        null,        ENOMEM, EFAULT, EIO)
FALLIBLE(ibv_create_comp_channel, null,        EMFILE)
FALLIBLE(ibv_get_cq_event,        minus_one,   EIO)
FALLIBLE(ibv_create_cq,           null,        ENOMEM, EINVAL)
FALLIBLE(ibv_resize_cq,           the_errno,   ENOMEM, EOPNOTSUPP)
FALLIBLE(ibv_create_srq,          null,        ENOMEM, EINVAL)
FALLIBLE(ibv_modify_srq,          the_errno,   EOPNOTSUPP)
FALLIBLE(ibv_create_qp,           null,        ENOMEM, EINVAL)
FALLIBLE(ibv_modify_qp,           the_errno,   EINVAL, ENOMEM)
FALLIBLE(ibv_query_qp,            the_errno,   EIO)
RELEASING(ibv_destroy_qp,           the_errno)
RELEASING(ibv_destroy_srq,          the_errno)
RELEASING(ibv_destroy_cq,           the_errno)
RELEASING(ibv_destroy_comp_channel, the_errno)
RELEASING(ibv_dereg_mr,             the_errno)
RELEASING(ibv_dealloc_pd,           the_errno)
RELEASING(ibv_close_device,         minus_one)

FALLIBLE(rdma_create_event_channel, null,      EMFILE)
FALLIBLE(rdma_create_id,            minus_one, ENOMEM)
FALLIBLE(rdma_bind_addr,            minus_one, EADDRINUSE, ENODEV)
FALLIBLE(rdma_listen,               minus_one, EADDRINUSE)
FALLIBLE(rdma_resolve_addr,         minus_one, ENODEV, ENOMEM)
FALLIBLE(rdma_resolve_route,        minus_one, ENOMEM)
FALLIBLE(rdma_set_option,           minus_one, EINVAL)
FALLIBLE(rdma_init_qp_attr,         minus_one, EINVAL)
FALLIBLE(rdma_connect,              minus_one, EINVAL, ENOMEM)
FALLIBLE(rdma_accept,               minus_one, EINVAL, ENOMEM)
FALLIBLE(rdma_reject,               minus_one, ENOMEM)
FALLIBLE(rdma_establish,            minus_one, ENOMEM)
FALLIBLE(rdma_disconnect,           minus_one, ENOMEM)
FALLIBLE(rdma_get_cm_event,         minus_one, ENOMEM)
RELEASING(rdma_destroy_id,          minus_one)
// clang-format on

} // namespace moor::test
