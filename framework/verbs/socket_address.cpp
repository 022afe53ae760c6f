#include <algorithm>
#include <bit>
#include <memory>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <moor/error.hpp>
#include <moor/socket_address.hpp>

namespace moor {
namespace {

constexpr ip_address ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::size_t ipv4_offset = 12;

} // namespace

bool is_ipv4(const ip_address& address) noexcept {
    return std::equal(address.begin(), address.begin() + ipv4_offset, ipv4_prefix.begin());
}

bool is_link_local(const ip_address& address) noexcept {
    return address[0] == 0xfe && (address[1] & 0xc0U) == 0x80;
}

bool is_loopback(const ip_address& address) noexcept {
    return is_ipv4(address) ? address[ipv4_offset] == IN_LOOPBACKNET
                            : address == std::bit_cast<ip_address>(in6addr_loopback);
}

std::string format_ip(const ip_address& address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return is_ipv4(address) ? ::inet_ntop(AF_INET, &address[ipv4_offset], text.data(), text.size())
                            : ::inet_ntop(AF_INET6, address.data(), text.data(), text.size());
}

ip_address ip_of(const sockaddr& address) noexcept {
    if (address.sa_family == AF_INET6) {
        return std::bit_cast<ip_address>(reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
    }
    ip_address mapped = ipv4_prefix;
    const in_addr& four = reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    std::memcpy(&mapped[ipv4_offset], &four, sizeof four);
    return mapped;
}

std::vector<ip_address> local_addresses() {
    ifaddrs* first = nullptr;
    check_errno(::getifaddrs(&first), "listing the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list{first, ::freeifaddrs};

    std::vector<ip_address> found;
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
        if (each->ifa_addr == nullptr || (each->ifa_flags & IFF_UP) == 0) continue;
        const int family = each->ifa_addr->sa_family;
        if (family == AF_INET || family == AF_INET6) found.push_back(ip_of(*each->ifa_addr));
    }
    return found;
}

socket_address::socket_address(const ip_address& address, std::uint16_t port,
                               unsigned interface) noexcept {
    if (is_ipv4(address)) {
        sockaddr_in four{};
        four.sin_family = AF_INET;
        four.sin_port = htons(port);
        std::memcpy(&four.sin_addr, &address[ipv4_offset], sizeof four.sin_addr);
        *this = socket_address{four};
    } else {
        *this =
            socket_address{sockaddr_in6{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(address),
                                        is_link_local(address) ? interface : 0}};
    }
}

} // namespace moor
