#include <utility>

#include <endian.h>

#include <moor/cm_manager.hpp>

#include "framework/verbs/cm_link.hpp"

namespace moor {

cm_manager::cm_manager(cpc_resources offered, rdma_port_space space)
    : offered_{std::move(offered)}, space_{space}, events_{::rdma_create_event_channel()} {
    if (!events_) {
        throw_open_failure("rdma_cm",
                           "opening /dev/infiniband/rdma_cm (of the kernel module rdma_ucm)");
    }
    make_nonblocking(events_->fd);
    watch_ = offered_.serial.watch(events_->fd, readiness::readable, [this] { take_events(); });
}

cm_manager::identifier cm_manager::make_identifier() {
    rdma_cm_id* made = nullptr;
    check_errno(::rdma_create_id(events_.get(), &made, nullptr, space_), "rdma_create_id");
    return identifier{made};
}

socket_address cm_manager::socket_address_of(const ip_address& address,
                                             std::uint16_t number) const {
    return {address, number, port().interface};
}

bool cm_manager::listen(const ip_address& address, std::uint16_t number) {
    identifier id = make_identifier();
    if (::rdma_bind_addr(id.get(), socket_address_of(address, number).get()) != 0) {
        if (errno == ENODEV || errno == EADDRNOTAVAIL) return false;
        throw_errno("binding to " + format_ip(address));
    }
    // librdmacm opens each device again for itself, so only the names can be compared.
    if (id->verbs == nullptr || id->port_num != port().address.number ||
        std::string_view{::ibv_get_device_name(id->verbs->device)} !=
            ::ibv_get_device_name(port().device->device)) {
        return false;
    }
    check_errno(::rdma_listen(id.get(), SOMAXCONN), "listening at " + format_ip(address));
    listener_ = std::move(id);
    address_ = address;
    return true;
}

void cm_manager::listen_by_ip(std::uint16_t number) {
    std::vector<ip_address> candidates{port().address.gid};
    // Only the kernel knows which addresses belong to an iWARP port, or to IPoIB on this one.
    if (port().address.kind != port_kind::roce) {
        candidates = local_addresses();
        std::erase_if(candidates, is_loopback);
        std::erase_if(candidates, is_link_local);
    }
    for (const ip_address& each : candidates) {
        if (listen(each, number)) return;
    }
    throw error{status::not_available, "the port has no IP address"};
}

/// On InfiniBand the kernel would ask the subnet administrator each time.
path_search cm_manager::find_path(const path_destination& destination, std::uint16_t pkey,
                                  path_handler on_done) {
    return paths().await_turn(destination, pkey, std::move(on_done));
}

bytes cm_manager::address() const {
    const std::uint16_t number = be16toh(::rdma_get_src_port(listener_.get()));
    return byte_writer{}.put(address_).put(number).written();
}

std::unique_ptr<cpc_link> cm_manager::connect(const port_address& remote, byte_view listener,
                                              const connection_request& request, ibv_qp& queue_pair,
                                              link_events& events) {
    byte_reader published{listener};
    const auto address = published.take<ip_address>();
    const auto number = published.take<std::uint16_t>();
    auto made = std::make_unique<link>(*this, make_identifier());
    made->call(remote, socket_address_of(address, number), request, queue_pair, events);
    has_called_ = true;
    return made;
}

void cm_manager::hurry() noexcept {
    try {
        if (has_called_) take_events();
    } catch (const std::exception&) {
        // A request found no memory and was dropped; its caller tries again.
    }
}

void cm_manager::take_events() {
    for (rdma_cm_event* next = nullptr; ::rdma_get_cm_event(events_.get(), &next) == 0;) {
        const cm_event event{*next};
        ::rdma_ack_cm_event(next);
        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
            auto made = std::make_unique<link>(*this, identifier{event.id});
            if (const std::optional<connection_request> request = made->read_request(event)) {
                offered_.on_request(*this, std::move(made), *request);
            } else {
                made->refuse(refusal::stranger);
            }
        } else if (event.id != listener_.get()) {
            static_cast<link*>(event.id->context)->handle(event);
        }
    }
    if (errno != EAGAIN) throw_errno("cannot read the connection manager's events");
}

} // namespace moor
