#include <moor/path.hpp>

namespace moor {
namespace {

/// RoCE v2 packets cross IP routers, and this is their time to live.
constexpr std::uint8_t ethernet_hop_limit = 64;

class local_resolver final : public path_resolver {
public:
    static constexpr int priority = 10;
    static constexpr std::string_view summary = "Builds paths from published addresses";

    struct params {
        int service_level = 0;
        int traffic_class = 0;
        int packet_lifetime = 18;

        void bind(binder& bind) {
            bind("service_level", service_level, "Service level of the paths built",
                 {.level = 4, .min = 0, .max = 15});
            bind("traffic_class", traffic_class,
                 "Traffic class of the paths built; on RoCE v2, four times the DSCP",
                 {.level = 4, .min = 0, .max = 255});
            bind("packet_lifetime", packet_lifetime,
                 "How long a packet may be under way: 4.096 microseconds times two to this power",
                 {.level = 6, .min = 0, .max = 31});
        }
    };

    local_resolver(context& /*unused*/, const params& chosen, const resources& offered)
        : params_{chosen}, source_{offered.source} {}

    path_search resolve(const path_destination& destination, path_handler /*unused*/) override {
        check_reachable(destination);
        const ibv_mtu mtu = smaller_mtu(source_.mtu, destination.mtu);
        const path_record path{
            .sgid = source_.gid,
            .dgid = destination.gid,
            .slid = source_.lid,
            .dlid = destination.lid,
            .pkey = source_.pkey,
            .sl = static_cast<std::uint8_t>(params_.service_level),
            .mtu = mtu == ibv_mtu{} ? IBV_MTU_256 : mtu,
            .packet_lifetime = static_cast<std::uint8_t>(params_.packet_lifetime),
            .hop_limit = source_.link == link_layer::ethernet ? ethernet_hop_limit : std::uint8_t{},
            .traffic_class = static_cast<std::uint8_t>(params_.traffic_class)};
        return {.result = path_result{.path = path}};
    }

private:
    void check_reachable(const path_destination& destination) const {
        const auto require = [](bool holds, const char* otherwise) {
            if (!holds) throw error{status::unreachable, otherwise};
        };
        if (source_.link == link_layer::ethernet) {
            require(destination.has_gid(), "Ethernet has no LIDs; give a GID");
            return;
        }
        require(source_.lid != 0, "this port has no LID; is a subnet manager running?");
        require(destination.shares_subnet(source_),
                "it is on another subnet, and only the subnet administrator knows the way there; "
                "path_base_verbose=10 says why it was not asked");
        require(destination.lid != 0,
                "only the subnet administrator can tell its LID; give the LID, or set "
                "path_base_verbose=10 to see why it was not asked");
    }

    params params_;
    const path_source& source_;
};

} // namespace
} // namespace moor

MOOR_COMPONENT(path, local, moor::local_resolver);
