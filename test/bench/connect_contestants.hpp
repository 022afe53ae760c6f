// Ways to open a connection between two ends in this process, which one thread drives.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace moor::bench {

class connect_contestant {
public:
    virtual ~connect_contestant() = default;

    /// Opens one more connection, and returns once its first message has arrived.
    virtual void connect() = 0;
};

/// How many connections each contestant can open.
inline constexpr std::size_t connections_per_turn = 28;

std::unique_ptr<connect_contestant> make_moor(const std::string& manager, const std::string& port);
/// Listens on `address`, which belongs to an RDMA port.
std::unique_ptr<connect_contestant> make_librdmacm(const std::string& address);
std::unique_ptr<connect_contestant> make_ucx(const std::string& port);

} // namespace moor::bench
