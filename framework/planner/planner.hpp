// From a memory budget to the sizes of one adapter's queues and buffers. Nothing here touches a
// device: the transport says what it has measured, and `moor plan` goes by a typical adapter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <moor/device_profile.hpp>
#include <moor/param.hpp>
#include <moor/receive_queues.hpp>

namespace moor {

/// Receive buffers that a connection may fill besides its credits: with returned credits, a wake,
/// the answer to a wake, and two to close it. At most one of each is ever unread.
inline constexpr std::uint32_t control_messages = 5;
/// The fewest credits that a connection gets.
inline constexpr std::uint32_t fewest_credits = 2;
inline constexpr std::uint32_t smallest_completion_queue = 32;

/// The settings that overrule the planner. Their names follow "transport_verbs_".
struct MOOR_EXPORT queue_params {
    int cq_size = 0;
    std::string receive_queues;
    int max_connections = 0;

    void bind(binder& bind);
};

struct MOOR_EXPORT queue_demand {
    std::size_t budget = 0;
    std::size_t peers = 1;
    device_profile device{};
    // The user's choices; 0 or empty leaves each to the planner.
    std::uint32_t completions = 0;
    std::vector<receive_queue> receive_queues{};
    std::uint32_t connections = 0;

    /// Takes over the user's choices. Throws if they make no sense.
    void obey(const queue_params& chosen);
    [[nodiscard]] bool has_chosen_sizes() const noexcept {
        return completions != 0 || !receive_queues.empty();
    }
};

/// A count that starts small and grows with the traffic.
struct growth {
    std::uint32_t first = 0;
    std::uint32_t most = 0;

    friend bool operator==(const growth&, const growth&) = default;
};

/// Queues are counted too: Soft-RoCE keeps them in the kernel, but an adapter pins them.
struct footprint {
    std::size_t buffers = 0;
    std::size_t completion_queues = 0;
    std::size_t receive_queue = 0;
    std::size_t queue_pairs = 0;

    [[nodiscard]] std::size_t total() const noexcept {
        return buffers + completion_queues + receive_queue + queue_pairs;
    }
};

struct queue_plan {
    std::uint32_t buffer_size = 0;
    growth receive_buffers;
    growth send_buffers;
    growth completions;
    growth credits; ///< For each connection.
    std::uint32_t send_depth = 0;
    std::uint32_t inline_size = 0;
    std::size_t queue_pair_bytes = 0;   ///< Of each.
    std::uint32_t queue_pairs = 0;      ///< Paid for at start-up; further ones are as they open.
    std::uint32_t most_connections = 0; ///< Open at once.

    footprint fixed;                     ///< From the start.
    footprint grown;                     ///< With every pool at its most,
    std::uint32_t grown_connections = 0; ///< and as many connections as the job and budget allow.

    /// From one buffer to the next.
    [[nodiscard]] std::size_t buffer_stride() const noexcept { return (buffer_size + 63U) & ~63U; }
    [[nodiscard]] bool fits(std::size_t budget) const noexcept { return grown.total() <= budget; }
};

/// Left to itself, the planner starts with under 1 MiB and lets that grow to a third of the budget.
/// Connections may take a second third, and the rest stays for the program's own buffers.
///
/// If nothing fits, the result is the smallest plan there is: grown.total() is then the smallest
/// budget that would do. Throws status::bad_parameter for choices that no budget would mend.
MOOR_EXPORT queue_plan plan_queues(const queue_demand& demand);

/// Settings that hold a job to this plan's buffers, with a completion queue that needs no resize.
MOOR_EXPORT queue_params settings_for(const queue_plan& plan);

/// Where the bytes go: a line for each part, with its arithmetic, and one for the sum.
MOOR_EXPORT std::vector<std::string> itemise(const queue_plan& plan);

/// For a plan that does not fit: the choices that led to it, and its arithmetic.
MOOR_EXPORT std::string explain_misfit(const queue_demand& demand, const queue_plan& plan);

} // namespace moor
