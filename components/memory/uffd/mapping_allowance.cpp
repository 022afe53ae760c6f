#include "components/memory/uffd/mapping_allowance.hpp"

#include <algorithm>
#include <fstream>

#include "components/memory/uffd/memory_map.hpp"

namespace moor::uffd {
namespace {

std::size_t max_map_count() {
    constexpr std::size_t kernels_default = 65'530;
    std::size_t count = 0;
    return std::ifstream{"/proc/sys/vm/max_map_count"} >> count ? count : kernels_default;
}

} // namespace

mapping_allowance::mapping_allowance() : most_{max_map_count() / 16} {}

bool mapping_allowance::has_room() {
    if (counted_.iterative_size() >= std::min(recount_at_, most_) && may_have_shrunk_) recount();
    return counted_.iterative_size() < most_;
}

void mapping_allowance::count(address_range watched) {
    const auto added = mapping_set::interval_type::right_open(watched.begin, watched.end);
    const auto known = counted_.find(added);
    if (known != counted_.end() && *known == added) return;
    counted_.subtract(added).add(added); // Or it would be joined to what it overlaps.
}

/// Counts the live mappings that lie where one was watched, for at most a twentieth of the time.
void mapping_allowance::recount() {
    const auto start = std::chrono::steady_clock::now();
    if (start < next_recount_) return;
    mapping_set live;
    const bool complete = memory_map::for_each_mapping([&](address_range pages) {
        const auto one = mapping_set::interval_type::right_open(pages.begin, pages.end);
        if (counted_.find(one) != counted_.end()) live.add(one);
    });
    next_recount_ = start + 20 * (std::chrono::steady_clock::now() - start);
    if (!complete) return;
    counted_.swap(live);
    recount_at_ = std::max(first_recount, 2 * counted_.iterative_size());
    may_have_shrunk_ = false;
}

} // namespace moor::uffd
