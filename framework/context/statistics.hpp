#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include <moor/component.hpp>

namespace moor {

/// What the `stats` line reports. Thread-safe, and too slow for hot paths: components count for
/// themselves and add their totals when they close.
class MOOR_EXPORT statistics {
public:
    /// Counts copied bytes for one writer at a time, at the cost of a plain addition.
    class copy_counter {
    public:
        explicit copy_counter(statistics& owner);
        copy_counter(const copy_counter&) = delete;
        copy_counter& operator=(const copy_counter&) = delete;
        ~copy_counter();

        void operator+=(std::uint64_t more) noexcept {
            bytes_.store(bytes_.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
        }

    private:
        friend class statistics;
        statistics& owner_;
        std::atomic<std::uint64_t> bytes_{0};
    };

    std::atomic<std::uint32_t> rank{0};
    std::atomic<std::uint32_t> ranks{0}; ///< 0 outside a job.
    std::atomic<std::uint64_t> hits{0};
    std::atomic<std::uint64_t> misses{0};
    std::atomic<std::uint64_t> evictions{0};

    void note_use(const framework_id& framework, const std::string& component);
    void note_connection(const std::string& manager);

    /// Those of a framework, as the line lists them.
    [[nodiscard]] std::string components_used(const framework_id& framework) const;
    [[nodiscard]] std::uint64_t copied() const;
    [[nodiscard]] std::uint64_t connections() const;
    [[nodiscard]] std::string line(std::size_t pinned_peak) const;

private:
    [[nodiscard]] std::string used(const framework_id& framework) const;

    mutable std::mutex mutex_;
    std::map<std::string, std::set<std::string>> used_;
    std::map<std::string, unsigned> connections_;
    std::set<const copy_counter*> copy_counters_;
    std::uint64_t copied_by_closed_ = 0;
};

} // namespace moor
