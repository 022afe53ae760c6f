// A lane is one word that all of a node's processes share, and lets one query through at a time.
// Every destination has its lane, so the number of lanes caps the queries in flight, and no path
// is asked for twice at once. A lane is only ever leased: if no answer frees it, because the
// subnet administrator is silent or busy or the holder is dead, the lease runs out and the next
// one is twice as long. The whole node thus backs off as one.
#pragma once

#include <chrono>
#include <optional>
#include <random>

#include <moor/path_cache.hpp>

namespace moor {

inline constexpr int default_lanes = 4;
inline constexpr std::chrono::milliseconds default_first_lease{500};
inline constexpr std::chrono::milliseconds default_longest_lease{4000};

struct lane_lease {
    std::uint64_t word; ///< What the lane holds for as long as the lease stands.
    path_cache::clock::time_point taken;
};

class MOOR_EXPORT lane_rules {
public:
    using time_point = path_cache::clock::time_point;

    /// The lengths of leases, each of which jitter cuts by up to a half.
    lane_rules(std::chrono::milliseconds first, std::chrono::milliseconds longest);

    [[nodiscard]] std::optional<lane_lease> take(path_cache::lane& lane, time_point now);

    /// Frees the lane after an answer. The next lease allows for one that is as slow.
    void release(path_cache::lane& lane, const lane_lease& held, time_point now) const;

private:
    [[nodiscard]] std::chrono::milliseconds length(unsigned level) const;

    std::chrono::milliseconds first_;
    std::chrono::milliseconds longest_;
    std::minstd_rand jitter_{std::random_device{}()};
};

} // namespace moor
