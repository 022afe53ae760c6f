// Shares a limited number of queue pairs among a transport's connections.
//
// A connection needs a seat from its first request until it has closed. Those without one wait in
// order, callers and callees alike, while the least recently used connection closes.
//
// Only a call holds its seat while it waits for another rank's, and calls never keep a rank's last
// seat from a callee. Every other seat comes free without needing one, so ranks that are all full
// cannot wait for each other in a circle.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <vector>

#include <moor/export.hpp>

namespace moor {

class connection;

/// What the seating needs of its transport.
class MOOR_EXPORT seating_host {
public:
    using time_point = std::chrono::steady_clock::time_point;

    virtual ~seating_host() = default;

    /// Leads to seating::review(), and replaces any earlier alarm.
    virtual void set_alarm(std::chrono::microseconds delay) noexcept = 0;
    /// Looks at what all queue pairs have received, and frees those that were discarded.
    virtual void catch_up() noexcept = 0;
    /// Asks another user of the adapter to close a connection that was last used before `limit`.
    /// Returns false if nobody has one.
    virtual bool ask_neighbour(time_point limit) noexcept = 0;
    /// Tells them when the connection that this transport could spare was last used.
    virtual void offer(std::optional<time_point> last_used) noexcept = 0;
    [[nodiscard]] virtual time_point now() const noexcept {
        return std::chrono::steady_clock::now();
    }
};

/// Used with the strand locked.
class MOOR_EXPORT seating {
public:
    /// One to call with, and one to be called on. Neighbours get none of these.
    static constexpr std::size_t fewest_seats = 2;

    /// `timeout` is cpc_base_timeout.
    seating(seating_host& host, std::size_t seats, std::chrono::milliseconds timeout) noexcept;

    /// Moves closing along, seats those who wait, and closes connections for the rest.
    void review() noexcept;
    /// For a neighbour that has asked.
    void spare_one() noexcept;

private:
    friend class connection;
    using time_point = seating_host::time_point;
    static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

    struct seat {
        connection* holder;
        time_point taken_at;
        std::uint64_t seen_use = 0;
        time_point quiet_since = taken_at; ///< The review that first saw that use.
    };

    /// Returns whether the connection has a seat. If not, it waits for connection::seated().
    bool request(connection& wanting);
    /// Its holder got no queue pair. Returns whether it now waits for another to close.
    bool requeue(connection& refused);
    /// Gives up a seat, or a place among the waiting.
    void vacate(connection& leaving) noexcept;
    void review_soon() noexcept;
    /// There may now be one to offer to neighbours.
    void note_connection() noexcept {
        if (taken_.size() > fewest_seats || !waiting_.empty()) review_soon();
    }
    std::uint64_t count_use() noexcept { return ++uses_; }

    void observe(time_point now) noexcept;
    void seat_those_waiting(time_point now) noexcept;
    void withdraw_a_call(time_point now) noexcept;
    void close_for_those_waiting(time_point now) noexcept;
    void learn_from_refusal(time_point now) noexcept;
    void take_seat(connection& holder, time_point now) noexcept;

    [[nodiscard]] std::size_t stuck(time_point now) const noexcept;
    [[nodiscard]] std::size_t limit(time_point now) const noexcept;
    [[nodiscard]] std::size_t calls() const noexcept;
    [[nodiscard]] std::size_t waiting_callees() const noexcept;
    /// The least recently used connection, an idle one if there is any. May be null.
    [[nodiscard]] const seat* coldest() const noexcept;
    [[nodiscard]] static bool has_had_its_time(const seat& taken, time_point now) noexcept;

    seating_host& host_;
    std::size_t seats_;
    std::chrono::milliseconds prompt_answer_; ///< Past this, a peer or neighbour is not counted on.
    std::chrono::milliseconds patience_;      ///< With a peer that seems to be stopped.
    std::vector<seat> taken_;                 ///< Oldest first. It has room for the waiting too.
    std::deque<connection*> waiting_;
    std::uint64_t uses_ = 0;
    time_point last_change_;
    bool is_due_ = false;
    bool has_discards_ = false; ///< A seat came free whose queue pair may still exist.
    bool owes_one_ = false;     ///< One is to close although nobody here waits.

    // The adapter's limit is learned from its refusals, and forgotten since others share it.
    std::size_t granted_ = unlimited;
    time_point granted_until_;
    std::chrono::milliseconds memory_{};
    std::size_t refused_at_ = 0;
    std::optional<time_point> awaits_neighbour_until_;
    time_point may_ask_from_;
};

} // namespace moor
