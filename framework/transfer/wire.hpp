// What the transfer protocol says to its peers.
#pragma once

#include <cstdint>

#include <moor/messenger.hpp>

namespace moor::wire {

/// Ranks with different versions do not talk. Raise it when anything in this file changes.
constexpr std::uint32_t version = 1;

/// A label's high byte. The low byte is the program's tag.
enum class kind : std::uint8_t {
    message,  ///< The program's message, or its last fragment.
    fragment, ///< An earlier fragment.
    request,
    data,
    update,
    reply,
};

constexpr message_label label(kind type, message_tag tag = 0) noexcept {
    return static_cast<message_label>(static_cast<unsigned>(type) << 8U | tag);
}
constexpr kind kind_of(message_label label) noexcept {
    return static_cast<kind>(label >> 8U);
}
constexpr message_tag tag_of(message_label label) noexcept {
    return static_cast<message_tag>(label);
}

/// A place in the receiver's exposed memory.
struct place {
    std::uint64_t exposure;
    std::uint64_t address;
};

/// Asks the receiver to move bytes between its memory and the sender's, then to reply.
struct request {
    static constexpr kind type = kind::request;
    std::uint64_t ticket;
    place yours;
    remote_address mine;
    std::uint64_t length;
    std::uint64_t to_mine; ///< Boolean: the receiver puts rather than gets.
};

/// Precedes bytes for the receiver to copy into its memory.
struct data {
    place target;
    std::uint64_t ticket;          ///< 0 if the sender does not care how this ends.
    std::uint32_t last;            ///< Boolean: reply now, for all the data of this ticket.
    std::uint32_t for_want_of_pin; ///< Boolean, for the statistics.
};

struct update {
    static constexpr kind type = kind::update;
    std::uint64_t ticket;
    place word;
    atomic_update change;
};

struct reply {
    static constexpr kind type = kind::reply;
    std::uint64_t ticket;
    std::uint64_t before; ///< An updated word's earlier value.
    status outcome;
    std::uint16_t to_update; ///< Boolean: the ticket is an update's.
    std::uint16_t assisted;  ///< Boolean: the service thread answered, not the program.
};

} // namespace moor::wire
