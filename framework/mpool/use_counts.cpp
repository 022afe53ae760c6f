#include "framework/mpool/use_counts.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include <moor/biased_mutex.hpp>

namespace moor {
namespace {

constexpr std::size_t fewest_tallies = 256;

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

void use_counts::extend(std::size_t count) {
    grow(common_, count);
}

tally& use_counts::locked(std::uint32_t id) noexcept {
    if (id < this_thread.size()) return this_thread[id];
    try {
        if (has_process_barrier() && !thread_is_exiting) enroll_thread();
    } catch (const std::bad_alloc&) { // The thread goes on taking the lock.
    }
    return common_[id];
}

bool use_counts::used_by_other_threads() const noexcept {
    return std::ranges::any_of(sheets_, [](const sheet& one) {
        return one.in_use && one.tallies.data() != this_thread.data();
    });
}

void use_counts::flush() const noexcept {
    if (used_by_other_threads()) process_barrier();
}

region_use use_counts::of(std::uint32_t id) const noexcept {
    const auto total = [&](std::atomic<std::uint64_t> tally::*count) {
        std::uint64_t sum = common_[id].*count;
        for (const sheet& one : sheets_) {
            if (id < one.tallies.size()) sum += one.tallies[id].*count;
        }
        return sum;
    };
    // In this order, no return is counted without its take.
    const std::uint64_t returned = total(&tally::returned_);
    const std::uint64_t taken = total(&tally::taken_);
    return {taken, taken - returned};
}

void use_counts::grow(std::vector<tally>& tallies, std::size_t count) {
    if (count <= tallies.size()) return;
    std::vector<tally> larger(std::max(std::bit_ceil(count), fewest_tallies));
    for (std::size_t id = 0; id != tallies.size(); ++id) {
        tally::add(larger[id].taken_, tallies[id].taken_);
        tally::add(larger[id].returned_, tallies[id].returned_);
    }
    tallies.swap(larger);
}

use_counts::sheet& use_counts::vacant_sheet() {
    const auto found = std::ranges::find_if(sheets_, [](const sheet& one) { return !one.in_use; });
    return found != sheets_.end() ? *found : sheets_.emplace_back();
}

void use_counts::enroll_thread() {
    thread_local const sheet_holder holder{vacant_sheet()};
    grow(holder.held.tallies, common_.size());
    this_thread = holder.held.tallies;
}

} // namespace moor
