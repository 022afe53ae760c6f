#include "framework/mpool/use_counts.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include <moor/biased_mutex.hpp>

namespace moor {
namespace {

constinit thread_local bool thread_is_exiting = false;

} // namespace

class use_counts::sheet_holder {
public:
    explicit sheet_holder(sheet& vacant) noexcept : held{vacant} { held.in_use = true; }
    sheet_holder(const sheet_holder&) = delete;
    sheet_holder& operator=(const sheet_holder&) = delete;
    ~sheet_holder() {
        thread_is_exiting = true;
        this_thread = {};
        held.in_use = false;
    }

    sheet& held;
};

bool use_counts::used_by_other_threads() const noexcept {
    return std::ranges::any_of(sheets_, [](const auto& one) {
        return one->in_use && one->tallies.data() != this_thread.data();
    });
}

void use_counts::flush() const noexcept {
    if (used_by_other_threads()) process_barrier();
}

region_use use_counts::of(std::uint32_t id) const noexcept {
    const auto for_each_tally = [&](auto visit) {
        visit(common_[id]);
        for (const auto& one : sheets_) {
            if (id < one->tallies.size()) visit(one->tallies[id]);
        }
    };
    // In this order, no return is counted without its take.
    std::uint64_t returned = 0;
    for_each_tally([&](const tally& counted) { returned += counted.returned_; });
    region_use total;
    for_each_tally([&](const tally& counted) {
        total.uses += counted.taken_;
        total.last = std::max(total.last, counted.last_taken_.load());
    });
    total.holders = total.uses - returned;
    return total;
}

void use_counts::grow(large_array<tally>& tallies, std::size_t count) {
    large_array<tally> larger(std::bit_ceil(count));
    for (std::size_t id = 0; id != tallies.size(); ++id) {
        tally::add(larger[id].taken_, tallies[id].taken_);
        tally::add(larger[id].returned_, tallies[id].returned_);
        larger[id].last_taken_.store(tallies[id].last_taken_, std::memory_order_relaxed);
    }
    tallies.swap(larger);
}

use_counts::sheet& use_counts::vacant_sheet() {
    const auto found = std::ranges::find_if(sheets_, [](const auto& one) { return !one->in_use; });
    return found != sheets_.end() ? **found : *sheets_.emplace_back(std::make_unique<sheet>());
}

void use_counts::enroll_thread() noexcept {
    if (!has_process_barrier() || thread_is_exiting) return;
    try {
        thread_local const sheet_holder holder{vacant_sheet()};
        if (holder.held.tallies.size() < common_.size()) grow(holder.held.tallies, common_.size());
        this_thread = holder.held.tallies;
    } catch (const std::bad_alloc&) { // The thread goes on taking the lock.
    }
}

} // namespace moor
