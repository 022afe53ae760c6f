// What channels say to each other. Nothing here needs a device.
#pragma once

#include <cstring>
#include <optional>

#include <moor/transport.hpp>

namespace moor::verbs {

/// Starts every message.
struct message_header {
    enum flag : std::uint32_t {
        data = 1,
        last_credit = 2, ///< With data: its sender now has to wait.
        wake = 4,
        wake_seen = 8,
        hello = 16,     ///< Means nothing. On iWARP the caller must speak first.
        goodbye = 32,   ///< The sender is finishing.
        last = 64,      ///< The connection is closing. A return_address follows.
        last_seen = 128 ///< The receiver's `last` has arrived.
    };

    std::uint32_t flags = 0;
    message_label label = 0;
    std::uint16_t credits = 0; ///< Returned to the receiver of this message.
};

/// Empty unless it is a data message or a control message.
inline std::optional<message_header> read_header(byte_view message) noexcept {
    message_header header;
    if (message.size() < sizeof header) return std::nullopt;
    std::memcpy(&header, message.data(), sizeof header);
    constexpr std::uint32_t of_data = message_header::data | message_header::last_credit;
    constexpr std::uint32_t of_control = (2 * message_header::last_seen - 1) & ~of_data;
    const std::uint32_t allowed = (header.flags & message_header::data) != 0 ? of_data : of_control;
    return (header.flags & ~allowed) == 0 ? std::optional{header} : std::nullopt;
}

/// How to open a connection again. The side that was called may never have looked the other up,
/// and its service thread cannot.
struct return_address {
    static constexpr std::size_t fixed_size = sizeof(token) + sizeof(std::uint16_t);

    token admission;
    std::uint16_t granted = 0; ///< The receiver's credits, when it has them all.
    byte_view port;            ///< The card of the sender's port.

    [[nodiscard]] bytes encode() const {
        bytes all = byte_writer{}.put(admission).put(granted).written();
        for (const std::byte next : port) all.push_back(next);
        return all;
    }
    /// Throws if it is cut short.
    static return_address decode(byte_view body) {
        byte_reader in{body};
        return {in.take<token>(), in.take<std::uint16_t>(), in.rest()};
    }
};

} // namespace moor::verbs
