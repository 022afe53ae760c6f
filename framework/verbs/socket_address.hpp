// IP addresses, as connection managers need them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include <sys/socket.h>

#include <moor/port.hpp>

namespace moor {

MOOR_EXPORT bool is_ipv4(const ip_address& address) noexcept;
MOOR_EXPORT bool is_link_local(const ip_address& address) noexcept;
MOOR_EXPORT bool is_loopback(const ip_address& address) noexcept;
MOOR_EXPORT std::string format_ip(const ip_address& address);
/// `address` is of the family AF_INET or AF_INET6.
MOOR_EXPORT ip_address ip_of(const sockaddr& address) noexcept;

/// The addresses of this node's interfaces that are up.
MOOR_EXPORT std::vector<ip_address> local_addresses();

/// A sockaddr of any family.
class MOOR_EXPORT socket_address {
public:
    socket_address() = default;
    /// `interface` is where a link-local address is valid.
    socket_address(const ip_address& address, std::uint16_t port, unsigned interface = 0) noexcept;

    template <class Specific>
    explicit socket_address(const Specific& specific) noexcept : size_{sizeof specific} {
        static_assert(sizeof specific <= sizeof storage_);
        std::memcpy(&storage_, &specific, sizeof specific);
    }

    [[nodiscard]] sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage_); }
    [[nodiscard]] socklen_t size() const noexcept { return size_; }
    [[nodiscard]] int family() const noexcept { return storage_.ss_family; }

private:
    sockaddr_storage storage_{};
    socklen_t size_ = 0;
};

} // namespace moor
