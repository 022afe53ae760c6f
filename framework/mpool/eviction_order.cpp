#include "framework/mpool/eviction_order.hpp"

#include <algorithm>

namespace moor {
namespace {

constexpr std::size_t most_sealed_at_once = 64;

} // namespace

void eviction_order::add(cached_region& newest) noexcept {
    newest.last_seen = node_clock::now();
    regions_.push_back(newest);
    bytes_ += newest.pages().size();
}

void eviction_order::remove(cached_region& member) noexcept {
    regions_.erase(regions_.iterator_to(member));
    bytes_ -= member.pages().size();
}

void eviction_order::spare(cached_region& coldest) noexcept {
    regions_.push_front(coldest);
    bytes_ += coldest.pages().size();
}

void eviction_order::choose(const eviction_demand& demand, const use_counts& counts,
                            victim_list& victims) noexcept {
    for (const bool second_chances : {true, false}) {
        auto next = regions_.begin();
        for (std::size_t left = regions_.size(); left != 0; --left) {
            if (victims.bytes >= demand.bytes || next->last_seen > demand.unused_since) return;
            const auto place = next++;
            cached_region& candidate = *place;
            if (demand.only_from != nullptr && candidate.pool != demand.only_from) continue;

            region_use use = counts.of(candidate.id);
            const auto stays = [&] {
                return use.holders != 0 || (second_chances && use.uses != candidate.uses_at_sweep);
            };
            if (!stays() && candidate.is(region_state::open)) {
                seal_from(place, counts);
                use = counts.of(candidate.id);
            }
            remove(candidate);
            if (stays()) {
                candidate.uses_at_sweep = use.uses;
                candidate.become(region_state::open);
                add(candidate);
            } else {
                victims.regions.push_back(candidate);
                victims.bytes += candidate.pages().size();
            }
        }
    }
}

/// Seals the next few regions too, so that several evictions share one flush.
void eviction_order::seal_from(region_list::iterator first, const use_counts& counts) noexcept {
    first->become(region_state::sealed);
    if (!counts.used_by_other_threads()) return;
    std::size_t more = std::min(regions_.size() / 4, most_sealed_at_once);
    for (auto next = std::next(first); more != 0 && next != regions_.end(); ++next, --more) {
        if (counts.of(next->id).uses == next->uses_at_sweep) next->become(region_state::sealed);
    }
    counts.flush();
}

} // namespace moor
