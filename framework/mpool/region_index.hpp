#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "framework/mpool/cached_region.hpp"

namespace moor {

/// Finds regions by address in constant time and space, however they overlap or nest.
///
/// A region of at most 2^n bytes, and more than half that, belongs to level n. Each level divides
/// the address space into cells of 2^n bytes, and a region is hashed by the cell where it begins.
/// So whatever covers an address begins in that address's cell or in the one before.
class region_index {
public:
    region_index();

    /// A region that serves the request and is `acceptable`. Without the store's lock this may
    /// overlook one, or return one that has just changed.
    template <class Predicate>
    [[nodiscard]] cached_region* find(address_range pages, access_rights rights,
                                      Predicate acceptable) const noexcept {
        const table& current = *table_.load(std::memory_order_acquire);
        const auto search = [&](unsigned level, std::uintptr_t cell) {
            cached_region* next = current.bucket(level, cell).load(std::memory_order_acquire);
            while (next != nullptr && !(next->serves(pages, rights) && acceptable(*next))) {
                next = next->next_in_bucket.load(std::memory_order_acquire);
            }
            return next;
        };
        // Most requests repeat an earlier one, so they end at the first search.
        for (unsigned level = level_of(pages);;) {
            if (auto* found = search(level, pages.begin >> level)) [[likely]] {
                return found;
            }
            if (auto* found = search(level, (pages.begin >> level) - 1)) return found;
            const std::uint64_t higher = levels_.load(std::memory_order_relaxed) >> level >> 1U;
            if (higher == 0) return nullptr;
            level += static_cast<unsigned>(std::countr_zero(higher)) + 1;
        }
    }

    /// Makes sure that the next insert() keeps the buckets short.
    void reserve_one();
    void insert(cached_region& added) noexcept;
    void erase(cached_region& removed) noexcept;

    /// Erases each region that overlaps `lost`, and then hands it to `on_erased`.
    template <class Handler>
    void erase_overlapping(address_range lost, Handler on_erased) noexcept {
        const auto purge = [&](const link& bucket) {
            for (cached_region* next = bucket.load(); next != nullptr;) {
                cached_region& candidate = *std::exchange(next, next->next_in_bucket.load());
                if (!candidate.pages().overlaps(lost)) continue;
                erase(candidate);
                on_erased(candidate);
            }
        };
        const table& current = *tables_.back();
        for (std::uint64_t left = levels_; left != 0; left &= left - 1) {
            const auto level = static_cast<unsigned>(std::countr_zero(left));
            const std::uintptr_t first = (lost.begin >> level) - 1;
            const std::uintptr_t cells = ((lost.end - 1) >> level) - first + 1;
            if (cells >= current.buckets.size()) {
                for (const link& bucket : current.buckets) purge(bucket);
                return;
            }
            for (std::uintptr_t cell = 0; cell != cells; ++cell) {
                purge(current.bucket(level, first + cell));
            }
        }
    }

private:
    using link = std::atomic<cached_region*>;

    struct table {
        explicit table(unsigned bits) : shift{64 - bits}, buckets(std::size_t{1} << bits) {}

        [[nodiscard]] link& bucket(unsigned level, std::uintptr_t cell) const noexcept {
            constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;
            return buckets[(cell + (std::uint64_t{level} << 52U)) * golden_ratio >> shift];
        }

        unsigned shift;
        mutable std::vector<link> buckets;
    };

    static unsigned level_of(address_range pages) noexcept {
        return static_cast<unsigned>(std::bit_width((pages.size() - 1) | 1U));
    }
    static link& bucket_of(const table& within, const cached_region& member) noexcept;
    static void link_into(const table& within, cached_region& member) noexcept;

    std::atomic<const table*> table_;
    std::atomic<std::uint64_t> levels_{0}; ///< One bit for each level that has regions.
    std::array<std::uint32_t, 64> level_sizes_{};
    std::size_t size_ = 0;
    std::vector<std::unique_ptr<table>> tables_; ///< A hit may still be reading an outgrown one.
};

} // namespace moor
