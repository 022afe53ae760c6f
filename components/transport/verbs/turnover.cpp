#include "components/transport/verbs/turnover.hpp"

#include <utility>

#include "components/transport/verbs/channel.hpp"

namespace moor::verbs {
namespace {

/// Calls in one interval by a rank that polls in vain, and may be waiting for the dead. One that
/// gets messages makes a single call, and one that computes makes none.
constexpr int calls_when_stalled = 100;

} // namespace

turnover::turnover(channel_commons& commons, std::size_t seats, std::chrono::milliseconds timeout)
    : commons_{commons},
      seats_{*this, seats, timeout},
      lender_{commons.offered.serial, [this] { seats_.spare_one(); }},
      interval_{std::chrono::microseconds{timeout} / 10} {}

void turnover::set_alarm(std::chrono::microseconds delay) noexcept {
    try {
        review_ = commons_.offered.serial.after(delay, [this] { seats_.review(); });
    } catch (const std::exception&) {
        lacks_alarm_ = true;
    }
}

void turnover::set_alarms_again() noexcept {
    lacks_alarm_ = false;
    set_alarm({});
    if (!roll_.empty()) await_roll_call(interval_);
}

void turnover::catch_up() noexcept {
    for (const auto& each : commons_.adapters) {
        if (shared_queues* const queues = each->queues()) queues->catch_up();
    }
    commons_.attend();
}

void turnover::watch_over(verbs_channel& closed) {
    roll_.push_back({&closed, now() + interval_});
    if (!roll_call_) await_roll_call(interval_);
}

void turnover::await_roll_call(std::chrono::microseconds delay) noexcept {
    try {
        roll_call_ = commons_.offered.serial.after(delay, [this] { call_the_roll(); });
    } catch (const std::exception&) {
        lacks_alarm_ = true;
    }
}

void turnover::call_the_roll() {
    const auto has_ended = [](const absentee& each) {
        return each.way->setup().state() == connection::phase::ended;
    };
    while (!roll_.empty() && has_ended(roll_.front())) roll_.pop_front();
    if (roll_.empty()) return;

    const bool is_polling = std::exchange(has_polled_, false);
    const bool is_stalled = !std::exchange(has_received_, false) && is_polling;
    await_roll_call(is_stalled ? interval_ / calls_when_stalled : interval_);
    if (!is_polling || (last_called_ != nullptr && last_called_->setup().is_checking())) return;

    // Those that are open again stay on the roll, as they are likely to close again.
    for (const time_point start = now(); roll_.front().due < start;) {
        verbs_channel& next = *roll_.front().way;
        roll_.push_back({&next, start + interval_});
        roll_.pop_front();
        if (!next.setup().is_closed()) continue;
        last_called_ = &next;
        return next.setup().check_on_peer();
    }
}

} // namespace moor::verbs
