#pragma once

#include <moor/caching_pool.hpp>

namespace moor {

struct grdma_resources {
    static constexpr resource_id id{"grdma_resources", 1};
    using general = mpool_resources;
    static grdma_resources from(const general& offered) { return {offered.pins}; }

    /// Called on any thread, at any time: other pools and processes take this pool's idle regions.
    registrar& pins;
    pool_caps caps{};
};

} // namespace moor
