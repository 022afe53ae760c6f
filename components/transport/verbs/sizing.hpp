// How large the queues and buffers of one adapter are. Nothing here touches a device.
#pragma once

#include <cstddef>
#include <cstdint>

namespace moor::verbs {

/// Receive buffers that a connection may fill besides its credits: with returned credits, a wake,
/// the answer to a wake, and a goodbye. At most one of each is ever unread.
inline constexpr std::uint32_t control_messages = 4;
/// The fewest credits that a connection gets.
inline constexpr std::uint32_t fewest_credits = 2;
inline constexpr std::uint32_t smallest_completion_queue = 32;

struct queue_demand {
    std::size_t budget = 0;
    std::size_t peers = 1;
    /// On iWARP a message that finds no buffer ends its connection, so credits must not promise
    /// more buffers than there are. Elsewhere the sender's adapter tries again.
    bool strict_credits = false;
    std::uint32_t completions = 0; ///< The user's choice, or 0.
    std::size_t page = 4096;
};

struct queue_plan {
    std::uint32_t buffer_size = 0;
    std::uint32_t receive_buffers = 0;
    std::uint32_t send_buffers = 0;
    std::uint32_t completions = 0;
    std::uint32_t send_depth = 0;
    std::uint32_t inline_size = 0; ///< If the device allows it.
    std::uint32_t credits = 0;     ///< For each connection.
    std::uint32_t queue_pairs = 0; ///< Paid for at start-up; further ones are as they open.

    // Queues are counted too: Soft-RoCE keeps them in the kernel, but an adapter pins them.
    std::size_t buffer_bytes = 0;
    std::size_t shared_queue_bytes = 0;
    std::size_t queue_pair_bytes = 0; ///< Of each.

    [[nodiscard]] std::size_t fixed_bytes() const noexcept {
        return buffer_bytes + shared_queue_bytes + queue_pairs * queue_pair_bytes;
    }
};

/// Takes a third of the budget and under 1 MiB, but no less than the smallest plan that works,
/// whose fixed_bytes() may therefore exceed the budget.
queue_plan plan_queues(const queue_demand& demand) noexcept;

} // namespace moor::verbs
