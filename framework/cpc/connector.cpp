#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <moor/connector.hpp>
#include <moor/path.hpp>
#include <moor/verbs.hpp>

namespace moor {
namespace {

path_source source_of(const local_port& port) {
    const ibv_port_attr now = query_port(*port.device, port.address.number);
    path_source source{.device = ::ibv_get_device_name(port.device->device),
                       .port = port.address.number,
                       .link = link_layer::ethernet,
                       .gid = port.address.gid,
                       .mtu = now.active_mtu};
    if (port.address.kind == port_kind::infiniband) {
        source.link = link_layer::infiniband;
        source.lid = now.lid;
        source.sm_lid = now.sm_lid;
        source.sm_sl = now.sm_sl;
        source.pkey = first_pkey(port);
    }
    return source;
}

} // namespace

struct connector::station {
    station(context& owner, strand& serial, const local_port& served)
        : port{served}, paths{owner, serial, source_of(served)} {}

    const local_port& port;
    path_finder paths;
    std::vector<std::unique_ptr<cpc>> managers;
};

connector::connector(context& owner, const transport_resources& offered,
                     std::span<const local_port* const> ports, request_handler on_request)
    : owner_{owner},
      self_{offered.job.self},
      admission_{offered.admission},
      timeout_{owner.read<cpc_params>("cpc_base_").timeout},
      on_request_{std::move(on_request)} {
    std::string reasons;
    for (const local_port* port : ports) {
        for (const rejection& each : listen_on(*port, offered.serial)) {
            reasons +=
                fmt::format("; {} on {}: {}", each.component, port->address.name(), each.reason);
        }
    }
    if (cards_.empty()) throw error{status::not_available, "no connection manager works" + reasons};
}

connector::~connector() = default;

std::vector<rejection> connector::listen_on(const local_port& port, strand& serial) {
    auto made = std::make_unique<station>(owner_, serial, port);
    const auto take_request = [this, &port](cpc& manager, std::unique_ptr<cpc_link> link,
                                            const connection_request& request) {
        admit({std::move(link), request, &manager, &port});
    };
    selection<cpc> managers =
        owner_.select_all<cpc>(cpc_resources{serial, port, made->paths, take_request});
    if (!managers.chosen.empty()) {
        port_card card{port.address, {}, &port};
        for (const auto& each : managers.chosen) {
            card.listeners.push_back({each->name(), each->address(), each.get()});
        }
        made->managers = std::move(managers.chosen);
        stations_.push_back(std::move(made));
        cards_.push_back(std::move(card));
    }
    return managers.rejected;
}

void connector::admit(incoming_request incoming) {
    if (incoming.request.admission.matches(admission_)) return on_request_(std::move(incoming));
    incoming.link->refuse(refusal::stranger);
    owner_.trace(cpc::framework, verbosity::component,
                 incoming.manager->name() + " rejected a request with a wrong token");
}

std::vector<route> connector::routes_to(const peer_address& peer) const {
    if (peer.name == self_) throw error{status::unreachable, "a rank does not connect to itself"};
    return plan_routes(cards_, read_cards(peer.address), self_ < peer.name, timeout_);
}

const port_card& connector::card_of(const local_port& port) const noexcept {
    return *std::ranges::find(cards_, &port, &port_card::own);
}

bytes connector::address_of(const local_port& port, std::size_t most) const {
    for (port_card card = card_of(port);; card.listeners.pop_back()) {
        bytes written = write_cards({&card, 1});
        if (written.size() <= most || card.listeners.empty()) return written;
    }
}

std::vector<route> connector::routes_between(const local_port& port,
                                             const peer_address& peer) const {
    return plan_routes({&card_of(port), 1}, read_cards(peer.address), self_ < peer.name, timeout_);
}

void connector::hurry() noexcept {
    for (const auto& each : stations_) {
        for (const auto& manager : each->managers) manager->hurry();
    }
}

void connector::port_changed(const local_port& port) {
    for (const auto& each : stations_) {
        if (&each->port == &port) each->paths.port_changed(source_of(port));
    }
}

} // namespace moor
