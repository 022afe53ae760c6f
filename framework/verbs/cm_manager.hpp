// What the managers that speak through librdmacm share: all but how a route is found.
#pragma once

#include <memory>
#include <optional>

#include <rdma/rdma_cma.h>

#include <moor/cpc.hpp>
#include <moor/path.hpp>
#include <moor/socket_address.hpp>
#include <moor/verbs.hpp>

namespace moor {

class MOOR_EXPORT cm_manager : public cpc {
public:
    [[nodiscard]] bytes address() const final;
    void hurry() noexcept final;
    std::unique_ptr<cpc_link> connect(const port_address& remote, byte_view listener,
                                      const connection_request& request, ibv_qp& queue_pair,
                                      link_events& events) final;

protected:
    cm_manager(cpc_resources offered, rdma_port_space space);

    /// Listens at an address, with any free port number if `number` is 0. Returns false if the
    /// address is not this port's.
    bool listen(const ip_address& address, std::uint16_t number);
    /// Listens at the first IP address that the port has. Throws if there is none.
    void listen_by_ip(std::uint16_t number);

    [[nodiscard]] const local_port& port() const noexcept { return offered_.port; }
    [[nodiscard]] path_finder& paths() const noexcept { return offered_.paths; }

    [[nodiscard]] virtual socket_address socket_address_of(const ip_address& address,
                                                           std::uint16_t number) const;
    /// As path_finder::find, for an attempt that the kernel has put in the partition of `pkey`.
    /// A result with neither path nor failure leaves it to the kernel. By default the kernel is
    /// asked for whatever the node's cache lacks.
    virtual path_search find_path(const path_destination& destination, std::uint16_t pkey,
                                  path_handler on_done);

private:
    class link;
    using identifier = owned<rdma_cm_id, ::rdma_destroy_id>;

    identifier make_identifier();
    void take_events();

    cpc_resources offered_;
    rdma_port_space space_;
    owned<rdma_event_channel, ::rdma_destroy_event_channel> events_;
    identifier listener_;
    ip_address address_{};
    bool has_called_ = false;
    subscription watch_;
};

} // namespace moor
