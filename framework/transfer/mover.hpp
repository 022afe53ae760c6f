// The transfer protocol. A transfer goes piece by piece, each by the best means that it has:
//
//   our side    the peer's key    the piece
//   pinned      direct            is an RDMA read or write
//   pinned      staged            is exposed, and the peer is asked to do the RDMA from its side
//   not pinned  either            is copied through the channel's buffers
//
// A buffer is pinned whole if there is room, and otherwise a window at a time. The peer serves a
// request as a transfer of its own, which may ask back only for a copy. Served transfers thus
// wait for nothing but the adapter and the channel, and a copy needs no pin: every transfer ends.
#pragma once

#include <moor/messenger.hpp>
#include <moor/statistics.hpp>

#include "framework/transfer/exposure_table.hpp"
#include "framework/transfer/peer.hpp"
#include "framework/transfer/slot_table.hpp"

namespace moor {

struct piece;

struct transfer {
    peer& with;
    direction way;
    std::span<std::byte> rest;  ///< Local bytes that are not yet under way.
    remote_address remote;      ///< Of the first of those.
    completion* done;           ///< Null if the peer asked for it.
    std::uint64_t ticket = 0;   ///< The peer's, if it asked,
    std::uint64_t exposure = 0; ///< and the exposure that lets it.

    std::uint64_t id = 0;
    std::size_t length = rest.size();
    pin_policy::whole_lease whole{};
    bool tried_whole = false;
    bool queued = true;
    piece* current = nullptr; ///< Begun, but waiting for room in the channel.
    unsigned pieces = 0;      ///< Begun and not ended.
    status outcome = status::success;
    transfer* next_unanswered = nullptr;
};

struct piece : rma_operation {
    enum class state { unposted, on_adapter, copying, awaiting_reply };

    transfer* of = nullptr;
    std::uint64_t id = 0; ///< Also its ticket.
    state now = state::unposted;
    lease window{};
    std::uint64_t exposure = 0; ///< Of its local bytes, while the peer works on them.
};

class mover {
public:
    mover(switchboard& board, const memory_budget& budget, statistics& stats);

    exposure_table& exposures() noexcept { return exposures_; }

    void start(peer& with, direction way, std::span<std::byte> local, remote_address remote,
               completion& done);
    void start_update(peer& owner, remote_address word, const atomic_update& change,
                      std::span<std::byte> before, completion& done);

    /// Handles one of the protocol's own messages. Throws if it makes no sense.
    void receive(peer& from, wire::kind type, byte_view message);
    void finished(rma_operation& operation, status outcome) noexcept;

    /// Begins what pieces it can. Returns whether any byte got under way.
    bool advance(peer& with);

    /// Ends a lost peer's transfers, each once the adapter has let go of it.
    void abandon(peer& lost) noexcept;

private:
    struct pending_update {
        peer* owner;
        std::span<std::byte> before;
        completion* done;
        std::uint64_t id = 0;
    };

    void enqueue(transfer added);
    bool answer(peer& with);
    bool advance(lane& turn);
    bool begin_piece(transfer& job);
    bool begin_pinned_piece(transfer& job, rma_domain& domain, std::size_t rma_limit);
    [[nodiscard]] bool awaits_room(const lane& turn) const noexcept;
    bool begin_to_await_room(lane& turn) const noexcept;
    piece& cut_piece(transfer& job, std::size_t length);
    void begin_copy(transfer& job, std::size_t length);
    void delegate(piece& part, direct_key direct);
    bool push(piece& part);
    bool copy_out(piece& part);
    void end_piece(piece& part, status outcome) noexcept;
    void end_if_done(transfer& job) noexcept;
    void end_update(pending_update& update, status outcome) noexcept;

    void serve(peer& from, const wire::request& request);
    void copy_in(peer& from, const wire::data& header, byte_view payload);
    void accept_reply(peer& from, const wire::reply& answer);
    void reply(peer& to, std::uint64_t ticket, status outcome,
               std::optional<std::uint64_t> before = {}) const;

    switchboard& board_;
    pin_policy policy_;
    exposure_table exposures_{policy_};
    slot_table<transfer> transfers_;
    slot_table<piece> pieces_;
    slot_table<pending_update> updates_;
    unsigned on_adapter_ = 0;
    std::uint64_t releases_ = 0; ///< Counts ended pinned pieces, after which a pin may succeed.
    statistics::copy_counter copied_; ///< Because they could not be pinned.
};

} // namespace moor
