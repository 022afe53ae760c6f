#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include <moor/routes.hpp>
#include <moor/socket_address.hpp>

namespace moor {
namespace {

/// While other pairs of ports wait to be tried, one gets this fraction of the timeout.
constexpr int first_look_divisor = 15;

/// Only a hint: separate fabrics may share a prefix, and routers may join different ones.
bool look_like_neighbours(const port_address& one, const port_address& other) {
    const int prefix_bytes = is_ipv4(one.gid) ? 15 : 8;
    return std::equal(one.gid.begin(), one.gid.begin() + prefix_bytes, other.gid.begin());
}

struct port_pair {
    const port_card* ours;
    const port_card* theirs;
    std::tuple<bool, std::size_t, std::size_t> rank; ///< The same on both sides; lower is better.
};

std::vector<port_pair> pair_ports(std::span<const port_card> ours,
                                  std::span<const port_card> theirs, bool we_are_lower) {
    std::vector<port_pair> pairs;
    for (std::size_t here = 0; here < ours.size(); ++here) {
        for (std::size_t there = 0; there < theirs.size(); ++there) {
            if (ours[here].address.kind != theirs[there].address.kind) continue;
            const bool apart = !look_like_neighbours(ours[here].address, theirs[there].address);
            pairs.push_back(
                {&ours[here], &theirs[there], {apart, here + there, we_are_lower ? here : there}});
        }
    }
    std::ranges::sort(pairs, {}, &port_pair::rank);
    return pairs;
}

std::vector<route> routes_between(const port_pair& pair, bool we_are_lower,
                                  std::chrono::milliseconds timeout) {
    const auto& lower = (we_are_lower ? pair.ours : pair.theirs)->listeners;
    std::vector<route> routes;
    for (const listener_card& wanted : lower) {
        const auto on = [&](const port_card* card) {
            const auto found =
                std::ranges::find(card->listeners, wanted.manager, &listener_card::manager);
            return found == card->listeners.end() ? nullptr : &*found;
        };
        const listener_card* const here = on(pair.ours);
        const listener_card* const there = on(pair.theirs);
        if (here == nullptr || there == nullptr) continue;
        routes.push_back(
            {here->own, pair.ours->own, pair.theirs->address, there->address, timeout});
    }
    return routes;
}

std::string describe_cards(std::span<const port_card> cards) {
    constexpr std::array kinds{"InfiniBand", "RoCE", "iWARP"};
    std::vector<std::string> ports;
    for (const port_card& card : cards) {
        std::vector<std::string> managers;
        for (const listener_card& each : card.listeners) managers.push_back(each.manager);
        ports.push_back(fmt::format("{} port {} with {}",
                                    kinds.at(static_cast<std::size_t>(card.address.kind)),
                                    card.address.name(), fmt::join(managers, ",")));
    }
    return fmt::format("{}", fmt::join(ports, " and "));
}

} // namespace

bytes write_cards(std::span<const port_card> cards) {
    byte_writer out;
    for (const port_card& card : cards) {
        out.put(card.address).put(static_cast<std::uint8_t>(card.listeners.size()));
        for (const listener_card& each : card.listeners) {
            out.put_text(each.manager).put_block(each.address);
        }
    }
    return out.written();
}

std::vector<port_card> read_cards(byte_view published) {
    std::vector<port_card> cards;
    for (byte_reader in{published}; !in.rest().empty();) {
        port_card& card = cards.emplace_back(port_card{in.take<port_address>(), {}});
        card.listeners.resize(in.take<std::uint8_t>());
        for (listener_card& each : card.listeners) {
            each.manager = in.take_text();
            const byte_view address = in.take_block();
            each.address.assign(address.begin(), address.end());
        }
    }
    return cards;
}

std::vector<route> plan_routes(std::span<const port_card> ours, std::span<const port_card> theirs,
                               bool we_are_lower, std::chrono::milliseconds timeout) {
    std::vector<route> first_looks;
    std::vector<route> routes;
    for (const port_pair& pair : pair_ports(ours, theirs, we_are_lower)) {
        const std::vector<route> found = routes_between(pair, we_are_lower, timeout);
        if (found.empty()) continue;
        first_looks.push_back(found.front());
        first_looks.back().deadline /= first_look_divisor;
        routes.insert(routes.end(), found.begin(), found.end());
    }
    if (routes.empty()) {
        throw error{status::unreachable,
                    fmt::format("no kind of port and connection manager in common: this rank has "
                                "{}; the peer has {}; see the parameter cpc",
                                describe_cards(ours), describe_cards(theirs))};
    }
    if (first_looks.size() > 1) {
        routes.insert(routes.begin(), first_looks.begin(), first_looks.end());
        for (route& each : routes) each.needs_probe = !each.manager->proves_path();
    }
    return routes;
}

} // namespace moor
