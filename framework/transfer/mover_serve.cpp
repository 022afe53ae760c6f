// The side of the transfer protocol that answers the peer's messages.
#include <algorithm>
#include <cstring>

#include "framework/transfer/mover.hpp"

namespace moor {
namespace {

[[noreturn]] void refuse_message() {
    throw error{status::failure, "it sent a message that makes no sense"};
}

void store_word(std::uint64_t word, std::span<std::byte> place) noexcept {
    const auto narrow = static_cast<std::uint32_t>(word);
    if (place.size() == sizeof word) std::memcpy(place.data(), &word, sizeof word);
    if (place.size() == sizeof narrow) std::memcpy(place.data(), &narrow, sizeof narrow);
}

} // namespace

void mover::receive(peer& from, wire::kind type, byte_view message) {
    from.silence.note_activity();
    byte_reader reader{message};
    switch (type) {
    case wire::kind::request:
        return serve(from, reader.take<wire::request>());
    case wire::kind::data: {
        const auto header = reader.take<wire::data>();
        return copy_in(from, header, reader.rest());
    }
    case wire::kind::update: {
        const auto update = reader.take<wire::update>();
        std::uint64_t before = 0;
        const status outcome = exposures_.update(update.word, update.change, before);
        return reply(from, update.ticket, outcome, before);
    }
    case wire::kind::reply:
        return accept_reply(from, reader.take<wire::reply>());
    default:
        refuse_message();
    }
}

void mover::serve(peer& from, const wire::request& request) {
    const bool put = request.to_mine != 0;
    std::byte* const local =
        exposures_.resolve(request.yours, request.length,
                           put ? access_rights::remote_read : access_rights::remote_write);
    if (local == nullptr) return reply(from, request.ticket, status::bad_address);
    enqueue({.with = from,
             .way = put ? direction::put : direction::get,
             .rest = {local, request.length},
             .remote = request.mine,
             .done = nullptr,
             .ticket = request.ticket,
             .exposure = request.yours.exposure});
}

void mover::copy_in(peer& from, const wire::data& header, byte_view payload) {
    std::byte* const target =
        exposures_.resolve(header.target, payload.size(), access_rights::remote_write);
    if (target != nullptr) std::memcpy(target, payload.data(), payload.size());
    if (header.for_want_of_pin != 0) copied_ += payload.size();
    if (header.ticket == 0) return;

    from.data_refused |= target == nullptr;
    if (header.last != 0) {
        const bool refused = std::exchange(from.data_refused, false);
        reply(from, header.ticket, refused ? status::bad_address : status::success);
    }
}

void mover::accept_reply(peer& from, const wire::reply& answer) {
    from.silence.note_reply(answer.assisted != 0);
    if (answer.to_update != 0) {
        pending_update* const update = updates_.find(answer.ticket);
        if (update == nullptr || update->owner != &from) refuse_message();
        if (answer.outcome == status::success) store_word(answer.before, update->before);
        return end_update(*update, answer.outcome);
    }
    piece* const part = pieces_.find(answer.ticket);
    if (part == nullptr || &part->of->with != &from || part->now != piece::state::awaiting_reply) {
        refuse_message();
    }
    end_piece(*part, answer.outcome);
}

void mover::reply(peer& to, std::uint64_t ticket, status outcome,
                  std::optional<std::uint64_t> before) const {
    to.send_control(wire::reply{.ticket = ticket,
                                .before = before.value_or(0),
                                .outcome = outcome,
                                .to_update = static_cast<std::uint16_t>(before.has_value()),
                                .assisted = static_cast<std::uint16_t>(board_.assisting)});
}

} // namespace moor
