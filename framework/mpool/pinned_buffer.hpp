#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <moor/mpool.hpp>
#include <moor/topology.hpp>

namespace moor {

/// Whole, zeroed pages that stay pinned for as long as this exists. The pool must outlive it.
class MOOR_EXPORT pinned_buffer {
public:
    /// Places the pages on the NUMA node of `adapter` (such as "mlx5_0") or, without one, of this
    /// process. Throws if they cannot be pinned.
    pinned_buffer(context& owner, mpool& pool, std::size_t length, access_rights rights,
                  std::string_view adapter = {});
    pinned_buffer(pinned_buffer&&) noexcept = default;
    pinned_buffer& operator=(pinned_buffer other) noexcept;
    ~pinned_buffer();

    [[nodiscard]] std::span<std::byte> pages() const noexcept { return memory_.pages(); }
    [[nodiscard]] const region& held() const noexcept { return *lease_; }

private:
    mapping memory_;
    lease lease_;
};

} // namespace moor
