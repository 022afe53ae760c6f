#pragma once

#include <moor/caching_pool.hpp>

namespace moor {

struct rcache_resources {
    static constexpr resource_id id{"rcache_resources", 1};
    using general = mpool_resources;
    static rcache_resources from(const general& offered) { return {offered.pins}; }

    registrar& pins;
    /// Nothing else can take this pool's idle regions, so these bound what it keeps from others.
    pool_caps caps{};
};

} // namespace moor
