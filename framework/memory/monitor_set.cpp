#include "framework/memory/monitor_set.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include <moor/statistics.hpp>

namespace moor {

monitor_set::monitor_set(context& owner, monitor_resources offered)
    : chosen_{owner.select_all<memory_monitor>(offered).chosen},
      may_lag_{!chosen_.empty() && std::ranges::none_of(chosen_, &memory_monitor::reports_ahead)} {
    for (const auto& monitor : chosen_) {
        owner.stats().note_use(memory_monitor::framework, monitor->name());
    }
}

bool monitor_set::watch(address_range pages) noexcept {
    return !chosen_.empty() &&
           std::ranges::all_of(chosen_, [&](const auto& monitor) { return monitor->watch(pages); });
}

void monitor_set::forget(address_range lost) noexcept {
    for (const auto& monitor : chosen_) monitor->forget(lost);
}

bool monitor_set::catch_up() const noexcept {
    using clock = std::chrono::steady_clock;
    const auto deadline = clock::now() + std::chrono::microseconds{200};
    while (!caught_up()) {
        if (clock::now() > deadline) return false;
        std::this_thread::yield();
    }
    return true;
}

} // namespace moor
