#pragma once

#include <cstddef>

#include "framework/mpool/cached_region.hpp"
#include "framework/mpool/use_counts.hpp"

namespace moor {

/// Idle regions on their way out.
struct victim_list {
    region_list regions;
    std::size_t bytes = 0;
};

/// Which regions an eviction wants.
struct eviction_demand {
    std::size_t bytes = 1;
    node_clock::time_point unused_since = node_clock::time_point::max();
    const pool_state* only_from = nullptr;
};

/// Cached regions, coldest first. Hits do not reorder them: a region that was used since the last
/// sweep gets a second chance instead. Guarded by the store's lock.
class eviction_order {
public:
    void add(cached_region& newest) noexcept;
    void remove(cached_region& member) noexcept;

    /// Moves idle regions to `victims` until that holds the bytes demanded, or none is left.
    void choose(const eviction_demand& demand, const use_counts& counts,
                victim_list& victims) noexcept;
    /// Takes back a victim that is not needed after all.
    void spare(cached_region& coldest) noexcept;

    [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
    /// No region has been idle for longer than since then.
    [[nodiscard]] node_clock::time_point coldest() const noexcept {
        return regions_.empty() ? node_clock::time_point::max() : regions_.front().last_seen;
    }

private:
    void seal_from(region_list::iterator first, const use_counts& counts) noexcept;

    region_list regions_;
    std::size_t bytes_ = 0;
};

} // namespace moor
