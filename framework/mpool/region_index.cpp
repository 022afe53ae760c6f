#include "framework/mpool/region_index.hpp"

#include <utility>

namespace moor {
namespace {

constexpr unsigned first_table_bits = 8;
constexpr std::size_t buckets_per_region = 2;

} // namespace

region_index::region_index() {
    table_ = tables_.emplace_back(std::make_unique<table>(first_table_bits)).get();
}

void region_index::reserve_one() {
    const table& outgrown = *tables_.back();
    if (size_ * buckets_per_region < outgrown.buckets.size()) return;

    const table& larger = *tables_.emplace_back(std::make_unique<table>(64 - outgrown.shift + 1));
    for (link& bucket : outgrown.buckets) {
        for (cached_region* next = bucket.exchange(nullptr); next != nullptr;) {
            link_into(larger, *std::exchange(next, next->next_in_bucket.load()));
        }
    }
    table_.store(&larger, std::memory_order_release);
}

void region_index::insert(cached_region& added) noexcept {
    link_into(*tables_.back(), added);
    ++size_;
    const unsigned level = level_of(added.pages());
    if (level_sizes_[level]++ == 0) levels_ |= std::uint64_t{1} << level;
}

void region_index::erase(cached_region& removed) noexcept {
    link* before = &bucket_of(*tables_.back(), removed);
    while (before->load() != &removed) before = &before->load()->next_in_bucket;
    before->store(removed.next_in_bucket.load(), std::memory_order_release);
    --size_;
    const unsigned level = level_of(removed.pages());
    if (--level_sizes_[level] == 0) levels_ &= ~(std::uint64_t{1} << level);
}

region_index::link& region_index::bucket_of(const table& within,
                                            const cached_region& member) noexcept {
    const unsigned level = level_of(member.pages());
    return within.bucket(level, member.pages().begin >> level);
}

void region_index::link_into(const table& within, cached_region& member) noexcept {
    link& bucket = bucket_of(within, member);
    member.next_in_bucket.store(bucket.load(), std::memory_order_release);
    bucket.store(&member, std::memory_order_release);
}

} // namespace moor
