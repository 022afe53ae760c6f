// The transport's side of closing connections: for its own cap, for the adapter's limit and for
// the node's other processes. It also looks after the peers whose connections are closed.
#pragma once

#include <deque>

#include <moor/connection_lender.hpp>
#include <moor/seating.hpp>

namespace moor::verbs {

class verbs_channel;
struct channel_commons;

class turnover final : private seating_host {
public:
    turnover(channel_commons& commons, std::size_t seats, std::chrono::milliseconds timeout);

    [[nodiscard]] seating& seats() noexcept { return seats_; }

    void note_poll() noexcept {
        has_polled_ = true;
        if (lacks_alarm_) [[unlikely]] {
            set_alarms_again();
        }
    }
    void note_message() noexcept { has_received_ = true; }

    /// With no connection, nothing tells that a peer has died. So it is called now and then.
    void watch_over(verbs_channel& closed);

private:
    struct absentee {
        verbs_channel* way;
        time_point due;
    };

    void set_alarm(std::chrono::microseconds delay) noexcept override;
    void catch_up() noexcept override;
    bool ask_neighbour(time_point limit) noexcept override { return lender_.ask_for_one(limit); }
    void offer(std::optional<time_point> last_used) noexcept override { lender_.offer(last_used); }

    void set_alarms_again() noexcept;
    void await_roll_call(std::chrono::microseconds delay) noexcept;
    void call_the_roll();

    channel_commons& commons_;
    seating seats_;
    connection_lender lender_;
    std::chrono::microseconds interval_; ///< The least between two calls to one peer.
    std::deque<absentee> roll_;
    const verbs_channel* last_called_ = nullptr;
    bool has_polled_ = false;
    bool has_received_ = false;
    bool lacks_alarm_ = false; ///< There was no memory to set one.
    subscription review_;
    subscription roll_call_;
};

} // namespace moor::verbs
