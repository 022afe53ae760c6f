#include <moor/mpool_rcache.hpp>

namespace moor {
namespace {

struct rcache final : caching_pool {
    static constexpr int priority = 20;
    static constexpr std::string_view summary = "Caches registrations that only its owner evicts";
    using resources = rcache_resources;

    rcache(context& owner, const params& settings, const resources& offered)
        : caching_pool{owner, offered.pins, evictable_by::owner, settings.tighten(offered.caps)} {}
};

} // namespace
} // namespace moor

MOOR_COMPONENT(mpool, rcache, moor::rcache);
