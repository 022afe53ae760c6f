#include <algorithm>

#include <moor/lane.hpp>

namespace moor {
namespace {

using std::chrono::milliseconds;

constexpr unsigned highest_level = 31;

/// After this many of the longest leases without a query, the past says nothing.
constexpr int leases_remembered = 4;

struct lane_state {
    milliseconds until; ///< Since 1970: when the lease ends, or when it was released.
    unsigned level;     ///< How often the first lease is doubled.
    bool held;

    static lane_state from(std::uint64_t word) {
        return {milliseconds{word >> 8U}, static_cast<unsigned>(word >> 1U) & highest_level,
                (word & 1U) != 0};
    }

    [[nodiscard]] std::uint64_t word() const {
        return static_cast<std::uint64_t>(until.count()) << 8U | level << 1U | (held ? 1U : 0U);
    }
};

milliseconds since_1970(lane_rules::time_point time) {
    return std::chrono::floor<milliseconds>(time.time_since_epoch());
}

} // namespace

lane_rules::lane_rules(milliseconds first, milliseconds longest)
    : first_{first}, longest_{std::max(first, longest)} {}

milliseconds lane_rules::length(unsigned level) const {
    return std::min<milliseconds>(first_ * (std::int64_t{1} << level), longest_);
}

std::optional<lane_lease> lane_rules::take(path_cache::lane& lane, time_point now) {
    std::uint64_t found = lane;
    const auto last = lane_state::from(found);
    const milliseconds left = last.until - since_1970(now);

    // A lease far in the future is damage, or a clock that was set back. The margin is for one
    // that was taken after `now` was read.
    const bool is_recent = left <= 2 * longest_ && left > -leases_remembered * longest_;
    if (is_recent && last.held && left > milliseconds::zero()) return std::nullopt;
    const unsigned level =
        is_recent ? std::min(last.level + (last.held ? 1 : 0), highest_level) : 0;

    const auto full = length(level).count();
    const milliseconds granted{std::uniform_int_distribution{(full + 1) / 2, full}(jitter_)};
    const std::uint64_t word = lane_state{since_1970(now) + granted, level, true}.word();
    if (!lane.compare_exchange_strong(found, word)) return std::nullopt;
    return lane_lease{word, now};
}

void lane_rules::release(path_cache::lane& lane, const lane_lease& held, time_point now) const {
    // Even after jitter, twice the time that this answer took.
    const auto needed = std::min<time_point::duration>(4 * (now - held.taken), longest_);
    unsigned level = 0;
    while (length(level) < needed) ++level;

    std::uint64_t expected = held.word;
    lane.compare_exchange_strong(expected, lane_state{since_1970(now), level, false}.word());
}

} // namespace moor
