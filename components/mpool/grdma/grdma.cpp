#include <moor/mpool_grdma.hpp>

namespace moor {
namespace {

struct grdma final : caching_pool {
    static constexpr int priority = 50;
    static constexpr std::string_view summary =
        "Caches registrations, and gives idle ones up to whatever on the node needs room";
    using resources = grdma_resources;

    grdma(context& owner, const params& settings, const resources& offered)
        : caching_pool{owner, offered.pins, evictable_by::node, settings.tighten(offered.caps)} {}
};

} // namespace
} // namespace moor

MOOR_COMPONENT(mpool, grdma, moor::grdma);
