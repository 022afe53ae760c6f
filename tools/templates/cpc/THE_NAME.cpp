// A connection manager that listens within a fixed range of port numbers, as a firewall needs.
// cm_manager does the handshake, through librdmacm; <moor/cpc.hpp> says how to do your own.
#include <moor/cm_manager.hpp>

namespace {

struct manager_resources {
    static constexpr moor::resource_id id{"cpc_THE_NAME_resources", 1};
    using general = moor::cpc_resources; // What callers offer who do not know this type.
    static manager_resources from(const general& offered) { return {offered}; }

    moor::cpc_resources site;
    rdma_port_space space = RDMA_PS_TCP;
};

struct manager final : moor::cm_manager {
    static constexpr int priority = 5;
    static constexpr std::string_view summary = "The RDMA CM, within a range of port numbers";
    using resources = manager_resources;

    struct params {
        int first_port = 20000;
        int last_port = 20999;

        void bind(moor::binder& bind) {
            const moor::param_options range{.level = 4, .min = 1, .max = 65535};
            bind("first_port", first_port, "The lowest port number to listen at", range);
            bind("last_port", last_port, "The highest; each rank on a node takes one", range);
        }
    };

    manager(moor::context& owner, const params& given, const resources& offered)
        : cm_manager{offered.site, offered.space} {
        if (given.first_port > given.last_port) {
            throw moor::error{moor::status::bad_parameter,
                              "cpc_THE_NAME_first_port is above cpc_THE_NAME_last_port"};
        }
        const int number = listen_within(given);
        owner.trace(framework, moor::verbosity::component,
                    "THE_NAME listens at port " + std::to_string(number));
    }

    int listen_within(const params& range) {
        for (int number = range.first_port;; ++number) {
            try {
                listen_by_ip(static_cast<std::uint16_t>(number));
                return number;
            } catch (const moor::error& failure) {
                // Throwing from the constructor declines the port, and other managers take over.
                const bool has_no_address = failure.code() == moor::status::not_available;
                if (has_no_address || number == range.last_port) throw;
            }
        }
    }
};

} // namespace

MOOR_COMPONENT(cpc, THE_NAME, manager);
