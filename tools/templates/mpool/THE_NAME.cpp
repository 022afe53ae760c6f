// A registration cache that keeps only so many bytes pinned. <moor/mpool.hpp> has the contract.
#include <moor/caching_pool.hpp>

namespace {

struct pool_resources {
    static constexpr moor::resource_id id{"mpool_THE_NAME_resources", 1};
    using general = moor::mpool_resources; // What callers offer who do not know this type.
    static pool_resources from(const general& offered) { return {offered.pins}; }

    moor::registrar& pins;
    moor::evictable_by evictors = moor::evictable_by::node;
};

struct pool final : moor::caching_pool {
    static constexpr int priority = 5;
    static constexpr std::string_view summary = "Keeps only so many bytes pinned";
    using resources = pool_resources;

    struct params {
        moor::byte_size keep{64 << 20};
        void bind(moor::binder& bind) { bind("keep", keep, "Most bytes that a pool keeps pinned"); }
    };

    pool(moor::context& owner, const params& given, const resources& offered)
        : caching_pool{owner, offered.pins, offered.evictors, {.bytes = given.keep.bytes}} {}
};

} // namespace

MOOR_COMPONENT(mpool, THE_NAME, pool);
