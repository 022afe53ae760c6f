#pragma once

#include <memory>
#include <vector>

#include <moor/memory.hpp>

namespace moor {

/// The monitors that a context chose, acting as one.
class monitor_set {
public:
    monitor_set(context& owner, monitor_resources offered);

    /// Returns whether these pages may be cached.
    bool watch(address_range pages) noexcept;
    void forget(address_range lost) noexcept;

    /// Whether a hit must ask caught_up() first.
    [[nodiscard]] bool may_lag() const noexcept { return may_lag_; }
    [[nodiscard]] bool caught_up() const noexcept {
        for (const auto& monitor : chosen_) { // NOLINT(readability-use-anyofallof): not unrolled
            if (!monitor->caught_up()) return false;
        }
        return true;
    }
    /// Waits a moment for caught_up(), which may never come while other threads keep unmapping.
    [[nodiscard]] bool catch_up() const noexcept;

private:
    std::vector<std::unique_ptr<memory_monitor>> chosen_;
    bool may_lag_;
};

} // namespace moor
