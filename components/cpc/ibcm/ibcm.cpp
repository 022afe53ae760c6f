// The InfiniBand CM by service ID, reached through librdmacm's RDMA_PS_IB.
#include <bit>

#include <endian.h>
#include <fmt/format.h>
#include <infiniband/ib.h>

#include <moor/cm_manager.hpp>

namespace moor {
namespace {

const cpc_resources& unless_iwarp(const cpc_resources& offered) {
    if (offered.port.address.kind != port_kind::iwarp) return offered;
    throw error{status::not_available, "iWARP has no InfiniBand CM"};
}

class ibcm_manager final : public cm_manager {
public:
    static constexpr int priority = 50;
    static constexpr std::string_view summary = "The InfiniBand CM, with moor's own path records";

    struct params {
        int port = 0;

        void bind(binder& bind) {
            bind("port", port, "Low 16 bits of the service ID; 0 takes any that is free",
                 {.level = 4, .min = 0, .max = UINT16_MAX});
        }
    };

    ibcm_manager(context& /*unused*/, const params& chosen, const resources& offered)
        : cm_manager{unless_iwarp(offered), RDMA_PS_IB} {
        if (port().address.kind == port_kind::roce) check_paths();
        try {
            if (listen(port().address.gid, static_cast<std::uint16_t>(chosen.port))) return;
        } catch (const error& failure) {
            if (chosen.port == 0) throw;
            throw error{failure.code(),
                        fmt::format("{}; cpc_ibcm_port is {}, which only one rank on a node can "
                                    "have: leave it unset",
                                    failure.what(), chosen.port)};
        }
        throw error{status::not_available, "the kernel's CM does not find this port by its GID"};
    }

private:
    /// Costs no query on Ethernet, and spares the first connection the loading of a plug-in.
    void check_paths() {
        const path_search own =
            paths().find({.gid = port().address.gid}, [](const path_result&) {});
        if (own.result && !own.result->path)
            throw error{status::not_available, own.result->failure};
    }

    /// Native InfiniBand needs no IP address. On RoCE the GID is one.
    [[nodiscard]] socket_address socket_address_of(const ip_address& gid,
                                                   std::uint16_t number) const override {
        if (port().address.kind == port_kind::roce)
            return cm_manager::socket_address_of(gid, number);
        sockaddr_ib native{};
        native.sib_family = AF_IB;
        native.sib_pkey = htobe16(first_pkey(port()));
        native.sib_addr = std::bit_cast<ib_addr>(gid);
        native.sib_sid = htobe64(RDMA_IB_PS_IB | number);
        native.sib_sid_mask =
            htobe64(RDMA_IB_IP_PS_MASK | (number == 0 ? 0 : RDMA_IB_IP_PORT_MASK));
        return socket_address{native};
    }

    path_search find_path(const path_destination& destination, std::uint16_t /*unused*/,
                          path_handler on_done) override {
        return paths().find(destination, std::move(on_done));
    }
};

} // namespace
} // namespace moor

MOOR_COMPONENT(cpc, ibcm, moor::ibcm_manager);
