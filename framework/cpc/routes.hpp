// Which ways lead to a peer, and in what order both ranks try them.
#pragma once

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include <moor/connection.hpp>

namespace moor {

struct listener_card {
    std::string manager;
    bytes address;
    cpc* own = nullptr; ///< Set on this process's cards.
};

/// A port and the managers that listen on it, in its rank's order of preference.
struct port_card {
    port_address address;
    std::vector<listener_card> listeners;
    const local_port* own = nullptr; ///< Set on this process's cards.
};

MOOR_EXPORT bytes write_cards(std::span<const port_card> cards);
MOOR_EXPORT std::vector<port_card> read_cards(byte_view published);

/// Each rank's ports come nearest first. Throws the reason if there is no route.
MOOR_EXPORT std::vector<route> plan_routes(std::span<const port_card> ours,
                                           std::span<const port_card> theirs, bool we_are_lower,
                                           std::chrono::milliseconds timeout);

} // namespace moor
