#pragma once

#include <cstddef>
#include <memory>

#include <moor/mpool.hpp>
#include <moor/param.hpp>

namespace moor {

/// The most that one pool keeps pinned, held or idle. The budget applies as well.
struct MOOR_EXPORT pool_caps {
    std::size_t bytes = size_limit::unlimited;
    std::size_t entries = size_limit::unlimited;
};

/// The parameters that set a pool's caps.
struct MOOR_EXPORT pool_params {
    size_limit max_size{size_limit::unlimited};
    int max_entries = 0;

    void bind(binder& bind);
    /// The stricter of these and `requested`.
    [[nodiscard]] pool_caps tighten(pool_caps requested) const noexcept;
};

/// Who may evict a pool's idle regions.
enum class evictable_by {
    owner, ///< Only the pool itself.
    node,  ///< Anything in this process that needs room, and this user's other processes.
};

/// The cache core: all that a component needs but its policy and resources.
class MOOR_EXPORT caching_pool : public mpool {
public:
    using params = pool_params;

    caching_pool(context& owner, registrar& pins, evictable_by evictors, pool_caps caps);
    /// Unpins every region, held or not.
    ~caching_pool() override;

    status acquire(std::span<const std::byte> memory, access_rights rights,
                   region*& result) noexcept override;
    void release(region& held) noexcept override;

private:
    class core;
    std::unique_ptr<core> core_;
};

} // namespace moor
