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
    std::atomic<std::uint32_t> rank{0};
    std::atomic<std::uint64_t> hits{0};
    std::atomic<std::uint64_t> misses{0};
    std::atomic<std::uint64_t> evictions{0};
    std::atomic<std::uint64_t> copied{0};

    void note_use(const framework_id& framework, const std::string& component);
    void note_connection(const std::string& manager);

    [[nodiscard]] std::string line(std::size_t pinned_peak) const;

private:
    [[nodiscard]] std::string used(const framework_id& framework) const;

    mutable std::mutex mutex_;
    std::map<std::string, std::set<std::string>> used_;
    std::map<std::string, unsigned> connections_;
};

} // namespace moor
