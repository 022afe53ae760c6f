// What the system lets this process pin.
#pragma once

#include <cstddef>
#include <filesystem>

namespace moor {

/// RLIMIT_MEMLOCK. Each figure is in bytes, or size_limit::unlimited.
struct memlock_limit {
    std::size_t soft = 0;
    std::size_t hard = 0;
    std::size_t effective = 0; ///< The soft limit in whole pages, unless the process is exempt.
};

/// Raises the soft limit to the hard one first.
memlock_limit raise_memlock_limit();

/// The pinned bytes that the kernel charges to this process, moor's or not.
std::size_t pinned_by_kernel_count();

/// The machine's RAM, or the tightest memory limit of this process's cgroups if that is less.
std::size_t usable_ram(const std::filesystem::path& root = "/");

} // namespace moor
