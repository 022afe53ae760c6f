// Builds paths within a subnet from the two ports' addresses, and spreads them over service levels.
// <moor/path.hpp> has the contract, and says how to answer later.
#include <moor/path.hpp>

namespace {

struct resolver_resources {
    static constexpr moor::resource_id id{"path_THE_NAME_resources", 1};
    using general = moor::path_resources; // What callers offer who do not know this type.
    static resolver_resources from(const general& offered) { return {offered.source}; }

    const moor::path_source& source;
    std::uint8_t packet_lifetime = 18; // About a second.
};

class resolver final : public moor::path_resolver {
public:
    static constexpr int priority = 5;
    static constexpr std::string_view summary = "Spreads paths over service levels";
    using resources = resolver_resources;

    struct params {
        int levels = 1;
        void bind(moor::binder& bind) {
            bind("levels", levels, "How many service levels to use, from 0 up",
                 {.min = 1, .max = 16});
        }
    };

    resolver(moor::context& /*owner*/, const params& given, const resources& offered)
        : levels_{given.levels}, offered_{offered} {}

    moor::path_search resolve(const moor::path_destination& to,
                              moor::path_handler /*on_done*/) override {
        const moor::path_source& from = offered_.source;
        const bool is_ethernet = from.link == moor::link_layer::ethernet;
        if (is_ethernet && !to.has_gid()) return failure("Ethernet has no LIDs; give a GID");
        if (!is_ethernet && (to.lid == 0 || !to.shares_subnet(from))) {
            return failure("it has no LID on this subnet; path=sa can find it");
        }

        // Both ends arrive at the same level.
        const int pair = is_ethernet ? from.gid.back() + to.gid.back() : from.lid + to.lid;
        const ibv_mtu mtu = moor::smaller_mtu(from.mtu, to.mtu);
        const moor::path_record path{.sgid = from.gid,
                                     .dgid = to.gid,
                                     .slid = from.lid,
                                     .dlid = to.lid,
                                     .pkey = from.pkey,
                                     .sl = static_cast<std::uint8_t>(pair % levels_),
                                     .mtu = mtu == ibv_mtu{} ? IBV_MTU_256 : mtu,
                                     .packet_lifetime = offered_.packet_lifetime,
                                     .hop_limit = static_cast<std::uint8_t>(is_ethernet ? 64 : 0)};
        return {.result = moor::path_result{.path = path}};
    }

private:
    static moor::path_search failure(const char* cause) {
        return {.result = moor::path_result{.cause = cause}};
    }

    int levels_;
    resources offered_;
};

} // namespace

MOOR_COMPONENT(path, THE_NAME, resolver);
