// What a device's queues cost, and how large they may be.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <moor/topology.hpp>

namespace moor {

/// The most entries that cost no more than these. Drivers keep one slot free, and round up to a
/// power of two.
constexpr std::uint32_t full_ring(std::uint32_t entries) noexcept {
    return static_cast<std::uint32_t>(std::bit_ceil(entries + std::uint64_t{1}) - 1);
}

/// One kind of queue on a device.
struct ring_profile {
    std::uint32_t most_entries = std::numeric_limits<std::uint32_t>::max();
    // What one real queue took, if that is known.
    std::uint32_t measured_entries = 0;
    std::size_t measured_bytes = 0;

    /// Other sizes than the measured one are scaled from it, erring upwards.
    [[nodiscard]] std::size_t bytes(std::uint32_t entries,
                                    std::size_t typical_entry) const noexcept {
        constexpr std::size_t indices = 512;
        const std::size_t slots = full_ring(entries) + std::size_t{1};
        if (measured_bytes == 0) return whole_pages(slots * std::bit_ceil(typical_entry) + indices);
        const std::size_t scaled = measured_bytes * slots / (full_ring(measured_entries) + 1);
        if (scaled >= measured_bytes) return scaled;
        // The measured queue may hold a page that does not shrink with it.
        return std::min(whole_pages(scaled) + page_size(), measured_bytes);
    }
};

/// By default a typical adapter, with the largest entries among the drivers of rdma-core.
struct device_profile {
    /// On iWARP a message that finds no buffer ends its connection, so credits must not promise
    /// more buffers than there are. Elsewhere the sender's adapter tries again.
    bool strict_credits = false;
    ring_profile completions{};
    ring_profile receives{};
    ring_profile sends{};
    std::uint32_t most_inline = std::numeric_limits<std::uint32_t>::max();

    [[nodiscard]] std::size_t completion_queue_bytes(std::uint32_t entries) const noexcept {
        return completions.bytes(entries, 128);
    }
    [[nodiscard]] std::size_t receive_queue_bytes(std::uint32_t entries) const noexcept {
        return receives.bytes(entries, 64);
    }
    [[nodiscard]] std::size_t queue_pair_bytes(std::uint32_t depth,
                                               std::uint32_t inline_size) const noexcept {
        return sends.bytes(depth, 256 + std::size_t{inline_size});
    }
};

} // namespace moor
