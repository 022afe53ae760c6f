#include "components/cpc/oob/stream.hpp"

#include <utility>

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace moor::oob {
namespace {

constexpr int socket_kind = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

void set_option(const file_descriptor& socket, int level, int name, int value) {
    check_errno(::setsockopt(socket.get(), level, name, &value, sizeof value), "setsockopt");
}

/// The port number is at the same place in both families' addresses.
std::uint16_t port_of(const file_descriptor& socket) {
    sockaddr_in6 bound{};
    socklen_t size = sizeof bound;
    check_errno(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size),
                "getsockname");
    return ntohs(bound.sin6_port);
}

} // namespace

stream::stream(strand& serial, file_descriptor connected)
    : serial_{serial}, socket_{std::move(connected)} {
    set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

stream::stream(strand& serial, socket_address listener)
    : stream{serial, file_descriptor{check_errno(::socket(listener.family(), socket_kind, 0),
                                                 "opening a socket")}} {
    if (::connect(socket_.get(), listener.get(), listener.size()) != 0 && errno != EINPROGRESS) {
        throw_errno("TCP");
    }
}

void stream::watch(strand::handler on_readable) {
    watch_ = {};
    watch_ = serial_.watch(socket_.get(), readiness::readable, std::move(on_readable));
}

bool stream::fill(std::size_t length) {
    const std::size_t before = partial_.size();
    partial_.resize(length);
    const ssize_t count = ::recv(socket_.get(), &partial_[before], length - before, 0);
    if (count == 0) throw error{status::unreachable, "the peer has disconnected or died"};
    if (count < 0 && errno == ECONNREFUSED) throw error{status::not_available, "TCP: refused"};
    if (count < 0 && errno != EAGAIN && errno != EINTR) throw_errno("TCP");
    partial_.resize(before + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    return partial_.size() == length;
}

/// All the records of a handshake together are far smaller than the smallest socket buffer.
void stream::write(byte_view record) {
    const ssize_t count =
        check_errno(::send(socket_.get(), record.data(), record.size(), MSG_NOSIGNAL), "TCP");
    if (static_cast<std::size_t>(count) != record.size()) throw_errno("TCP", ENOBUFS);
}

listening_socket::listening_socket() : socket{::socket(AF_INET6, socket_kind, 0)} {
    if (socket) {
        set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        socket =
            file_descriptor{check_errno(::socket(AF_INET, socket_kind, 0), "opening a socket")};
    }
    // Unbound, it listens on every address at a free port.
    check_errno(::listen(socket.get(), SOMAXCONN), "listening on TCP");
    port = port_of(socket);
}

} // namespace moor::oob
