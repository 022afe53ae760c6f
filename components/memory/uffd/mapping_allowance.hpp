#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include <boost/icl/separate_interval_set.hpp>

#include <moor/memory.hpp>

namespace moor::uffd {

/// Bounds the number of watched mappings. The kernel does not merge one with its neighbours, so
/// each can cost the program two of its vm.max_map_count.
class mapping_allowance {
public:
    mapping_allowance();

    /// Whether one more may be watched.
    bool has_room();
    void count(address_range watched);
    /// A loss need not be an unmap, so it only makes a recount worthwhile.
    void note_loss() noexcept { may_have_shrunk_ = true; }

private:
    using mapping_set = boost::icl::separate_interval_set<std::uintptr_t>;

    static constexpr std::size_t first_recount = 256;

    void recount();

    std::size_t most_;
    mapping_set counted_;                    ///< Some may be gone.
    std::size_t recount_at_ = first_recount; ///< Keeps the set in proportion to the live mappings.
    bool may_have_shrunk_ = false;
    std::chrono::steady_clock::time_point next_recount_;
};

} // namespace moor::uffd
