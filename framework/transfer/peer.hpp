#pragma once

#include <array>
#include <list>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include <moor/messenger.hpp>

#include "framework/transfer/address_book.hpp"
#include "framework/transfer/completion_queue.hpp"
#include "framework/transfer/patience.hpp"
#include "framework/transfer/wire.hpp"

namespace moor {

struct transfer;

/// What all the peers of one messenger share.
struct switchboard {
    std::pmr::unsynchronized_pool_resource nodes; ///< Keeps queueing off the allocator.
    bytes spare_buffer; ///< For the next message that arrives in fragments.
    completion_queue ended;
    std::vector<peer*> busy; ///< Has capacity for every peer.
    bool assisting = false;  ///< The service thread is at work, not the program.
};

/// Transfers that take their turn with one peer.
struct lane {
    std::pmr::list<transfer*> waiting;         ///< Those with bytes not yet under way.
    unsigned windows = 0;                      ///< Pinned and in flight.
    std::optional<std::uint64_t> starved_at{}; ///< The count of releases when a pin last failed.
    std::chrono::steady_clock::time_point starved_until{};
};

/// The messages to and from one peer, whole and in order whatever room the channel has.
class peer {
public:
    peer(switchboard& board, contact& known, channel& way) noexcept;

    /// What the program knows this peer by.
    [[nodiscard]] endpoint& handle() const noexcept { return contact_; }
    [[nodiscard]] channel& way() const noexcept { return way_; }

    /// As messenger::send().
    bool send(message_tag tag, byte_view head, byte_view body, completion& done);

    template <class Control>
    void send_control(const Control& control) {
        static_assert(sizeof control <= max_control);
        send_control(Control::type, bytes_of(control));
    }

    /// Room for a header and some of `data`. Bulk data yields to queued messages. Commit it on
    /// way().
    std::span<std::byte> reserve_bulk(std::size_t header, byte_view data) noexcept;

    /// Sends what is queued, as far as there is room. Returns whether anything went.
    bool flush() noexcept;
    /// Whether messages or served transfers wait for the channel.
    [[nodiscard]] bool is_owed_data() const noexcept {
        return !backlog_.empty() || !served.waiting.empty() || unanswered != nullptr;
    }

    /// Adds a fragment to the message that is arriving. Throws if that grows too long.
    void collect(byte_view fragment);
    [[nodiscard]] bool is_collecting() const noexcept { return !collected_.empty(); }
    [[nodiscard]] byte_view collected() const noexcept { return collected_; }
    void end_collecting() noexcept;

    /// Puts this peer on the switchboard's busy list, once.
    void mark_busy() noexcept;
    void mark_idle() noexcept { busy_ = false; }

    /// Ends what is queued, and whatever comes later, as unreachable.
    void cut_off() noexcept;
    [[nodiscard]] bool is_cut_off() const noexcept { return cut_off_; }

    lane own;    ///< Transfers that this process's program began.
    lane served; ///< Transfers that the peer asked for. They never wait for the peer's turn.
    transfer* unanswered = nullptr; ///< Served to the end; the peer has yet to be told.
    unsigned unfinished = 0;        ///< The program's transfers and updates.
    unsigned on_adapter = 0;        ///< RDMA operations in flight.
    std::size_t held_bytes = 0;     ///< Of its messages that the service thread has put aside.
    bool data_refused = false;      ///< Some of the data that is arriving missed exposed memory.
    bool carried_data = false;
    patience silence;
    std::string unreported_loss;

private:
    static constexpr std::size_t max_control = 80;
    static_assert(max_control <= channel::min_fragment);

    struct outgoing {
        message_label label;
        byte_view head;
        byte_view body;
        completion* done; ///< Null for a control message, whose head is in `copy`.
        std::array<std::byte, max_control> copy;
    };

    void send_control(wire::kind type, byte_view control);
    bool transmit(message_label label, byte_view& head, byte_view& body) noexcept;
    outgoing& enqueue(message_label label, byte_view head, byte_view body, completion* done);

    switchboard& board_;
    contact& contact_;
    channel& way_;
    std::pmr::list<outgoing> backlog_;
    bytes collected_;
    bool busy_ = false;
    bool cut_off_ = false;
};

} // namespace moor
