// The registration caches that cache_bench compares, each with a pin that costs nothing. They hook
// the same calls, so each must have a process to itself.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace moor::bench {

class contestant {
public:
    virtual ~contestant() = default;

    /// Acquires and releases a region at each address.
    virtual void use(std::span<std::byte* const> addresses, std::size_t length) = 0;

    std::size_t pins = 0; ///< Shows that hits were hits and misses were misses.
};

/// Each takes the most bytes that it may keep.
std::unique_ptr<contestant> make_moor_with_host_reports(std::size_t capacity);
std::unique_ptr<contestant> make_moor_with_hooks_alone(std::size_t capacity);
std::unique_ptr<contestant> make_moor_by_default(std::size_t capacity);
std::unique_ptr<contestant> make_ucx(std::size_t capacity);
std::unique_ptr<contestant> make_open_mpi(std::size_t capacity);
/// No cache: only the system call that moor makes on each hit by default.
std::unique_ptr<contestant> make_system_call(std::size_t capacity);

} // namespace moor::bench
