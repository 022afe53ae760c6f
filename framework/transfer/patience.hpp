#pragma once

#include <algorithm>
#include <chrono>

namespace moor {

/// Decides when a silent peer's service thread should be woken. A needless wake disturbs a peer
/// that was only slow, so each one doubles the wait; a needed one restores the shortest.
class patience {
public:
    using clock = std::chrono::steady_clock;

    void note_activity() noexcept { active_ = true; }

    void note_reply(bool assisted) noexcept {
        if (assisted) {
            limit_ = shortest;
        } else if (woke_) {
            limit_ = std::min(2 * limit_, longest);
        }
        woke_ = false;
    }

    /// Called now and then while something waits for the peer.
    bool has_run_out(clock::time_point now) noexcept {
        if (active_) {
            active_ = false;
            wait_ = limit_;
        } else if (now < deadline_) {
            return false;
        } else {
            woke_ = true;
            wait_ = std::min(2 * wait_, longest);
            deadline_ = now + wait_;
            return true;
        }
        deadline_ = now + wait_;
        return false;
    }

private:
    static constexpr std::chrono::microseconds shortest{200};
    static constexpr std::chrono::microseconds longest{50'000};

    clock::time_point deadline_;
    std::chrono::microseconds limit_ = shortest;
    std::chrono::microseconds wait_ = shortest;
    bool active_ = true;
    bool woke_ = false;
};

} // namespace moor
