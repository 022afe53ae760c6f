#pragma once

#include <atomic>
#include <chrono>

namespace moor {

/// The same in all processes of a node.
using node_clock = std::chrono::steady_clock;
using shared_time = std::atomic<node_clock::time_point>;

inline constexpr auto any_time = node_clock::time_point::max();

/// A clock that a hit can afford to read. Only misses wind it, which is enough to tell whether a
/// hit came before or after some other region was pinned.
class miss_clock {
public:
    [[nodiscard]] node_clock::time_point read() const noexcept {
        return time_.load(std::memory_order_relaxed);
    }

    /// Returns the true time.
    node_clock::time_point wind() noexcept {
        const auto now = node_clock::now();
        // It runs a step ahead, so that few misses write what every hit reads.
        if (read() <= now || read() > now + 2 * step)
            time_.store(now + step, std::memory_order_relaxed);
        return now;
    }

private:
    static constexpr std::chrono::microseconds step{100};

    shared_time time_{};
};

} // namespace moor
