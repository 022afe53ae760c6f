#include "components/transport/shm/local_socket.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace moor::shm {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

template <class Result>
Result check(Result result, std::string_view action) {
    if (result < 0 && (errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)) {
        throw shortage{fmt::format("{}: {}", action, std::generic_category().message(errno))};
    }
    return check_errno(result, action);
}

/// Calls bind or connect.
int with_address(int (*call)(int, const sockaddr*, socklen_t), int socket, socket_name name) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const char* const end =
        fmt::format_to(&address.sun_path[1], "moor-shm-{:016x}", static_cast<std::uint64_t>(name));
    const auto length = end - reinterpret_cast<const char*>(&address);
    return call(socket, reinterpret_cast<const sockaddr*>(&address),
                static_cast<socklen_t>(length));
}

/// By little at a time, since a program that uses select() breaks on high numbers.
void allow_more_descriptors() {
    constexpr rlim_t step = 16;
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit raised{std::min(limit.rlim_cur + step, limit.rlim_max), limit.rlim_max};
    if (raised.rlim_cur == limit.rlim_cur || ::setrlimit(RLIMIT_NOFILE, &raised) != 0) {
        throw shortage{"too many files are open; raise ulimit -n"};
    }
}

/// A notice, with room for one descriptor beside it.
struct packet {
    explicit packet(notice& content) noexcept : body{&content, sizeof content} {
        header.msg_iov = &body;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = CMSG_LEN(sizeof(int));
    }

    iovec body;
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
    msghdr header{};
};

} // namespace

local_socket local_socket::open() {
    for (;; allow_more_descriptors()) {
        const int opened = ::socket(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0);
        if (opened >= 0 || errno != EMFILE) return local_socket{check(opened, "socket")};
    }
}

local_socket local_socket::listen(socket_name name) {
    local_socket made = open();
    check_errno(with_address(::bind, made.descriptor(), name), "bind");
    check_errno(::listen(made.descriptor(), INT_MAX), "listen");
    return made;
}

std::optional<local_socket> local_socket::connect(socket_name name) {
    local_socket made = open();
    const int result = with_address(::connect, made.descriptor(), name);
    if (result != 0 && errno == EAGAIN) return std::nullopt;
    if (result != 0 && errno == ECONNREFUSED) throw error{status::unreachable, "it has ended"};
    check(result, "connect");
    if (!made.is_with_same_user()) throw error{status::unreachable, "it runs as another user"};
    return made;
}

std::optional<local_socket> local_socket::accept() const {
    for (;;) {
        const int accepted = ::accept4(descriptor(), nullptr, nullptr, socket_flags);
        if (accepted < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return std::nullopt;
        if (accepted < 0 && errno == EMFILE) {
            // The kernel says so even when nobody is waiting.
            if (pollfd waiting{descriptor(), POLLIN, 0}; ::poll(&waiting, 1, 0) == 0)
                return std::nullopt;
            allow_more_descriptors();
            continue;
        }
        local_socket caller{check(accepted, "accept")};
        if (caller.is_with_same_user()) return caller;
    }
}

bool local_socket::is_with_same_user() const {
    ucred other{};
    socklen_t length = sizeof other;
    check_errno(::getsockopt(descriptor(), SOL_SOCKET, SO_PEERCRED, &other, &length), "getsockopt");
    return other.uid == ::geteuid();
}

bool local_socket::send(const notice& said, int attached) const noexcept {
    notice content = said;
    packet out{content};
    if (attached < 0) {
        out.header.msg_controllen = 0;
    } else {
        cmsghdr& rights = *reinterpret_cast<cmsghdr*>(out.control.data());
        rights.cmsg_len = CMSG_LEN(sizeof attached);
        rights.cmsg_level = SOL_SOCKET;
        rights.cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(&rights), &attached, sizeof attached);
    }
    return ::sendmsg(descriptor(), &out.header, MSG_NOSIGNAL) >= 0;
}

bool local_socket::hand_over(const notice& said, int attached) const {
    if (send(said, attached)) return true;
    // Too many descriptors are in flight while many ranks connect at once.
    const bool is_full = errno == EAGAIN || errno == ETOOMANYREFS;
    const bool is_closed = errno == EPIPE || errno == ECONNRESET;
    if (!is_full && !is_closed) check(-1, "sendmsg");
    return false;
}

local_socket::state local_socket::receive(notice& heard, file_descriptor& attached) const {
    // The kernel drops a descriptor that it cannot install, so the notice stays until it has.
    for (;; allow_more_descriptors()) {
        if (const state found = peek(heard, attached); found != state::done) return found;
        if (heard.what != notice::kind::ring || attached) break;
    }
    while (::recv(descriptor(), nullptr, 0, 0) < 0) {
        if (errno != ECONNRESET) check(-1, "recv");
    }
    return state::done;
}

local_socket::state local_socket::peek(notice& heard, file_descriptor& attached) const {
    packet in{heard};
    ssize_t length = 0;
    do { // A reset is reported ahead of the notices that came before it.
        length = ::recvmsg(descriptor(), &in.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
    } while (length < 0 && errno == ECONNRESET);
    if (length < 0 && errno == EAGAIN) return state::again;
    check(length, "recvmsg");

    if (cmsghdr* const rights = CMSG_FIRSTHDR(&in.header);
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(rights), sizeof number);
        attached = file_descriptor{number};
    }
    const bool dropped = (in.header.msg_flags & MSG_CTRUNC) != 0;
    const bool whole =
        length == sizeof heard && (heard.what != notice::kind::ring || attached || dropped);
    return whole ? state::done : state::closed;
}

} // namespace moor::shm
