#include "components/transport/verbs/sizing.hpp"

#include <algorithm>
#include <bit>

#include <moor/param.hpp>

namespace moor::verbs {
namespace {

constexpr std::size_t most_fixed_bytes = 960_KiB;
/// Below this, send queues are short and little goes inline.
constexpr std::size_t roomy = 384_KiB;

/// A buffer holds a power of two and this much more, for moor's header and the program's.
constexpr std::size_t header_room = 128;
constexpr std::size_t largest_payload = 16_KiB;
constexpr std::size_t smallest_payload = 512;
constexpr std::size_t fewest_buffers = 24;
constexpr std::size_t most_buffers = 1024;

// The largest entries among the drivers of rdma-core.
constexpr std::size_t completion_entry = 128;
constexpr std::size_t receive_entry = 64;
constexpr std::size_t send_entry = 192; ///< Without inline data.

std::size_t in_pages(std::size_t length, std::size_t page) noexcept {
    return (length + page - 1) / page * page;
}

/// Drivers keep one entry free, round up to powers of two, and add a page for indices or doorbells.
std::size_t ring_bytes(std::size_t entries, std::size_t entry, std::size_t page) noexcept {
    return in_pages(std::bit_ceil(entries + 1) * std::bit_ceil(entry), page) + page;
}

std::uint32_t narrow(std::size_t count) noexcept {
    return static_cast<std::uint32_t>(count);
}

/// Completes `plan` with about `count` buffers.
queue_plan with_buffers(queue_plan plan, std::size_t count, std::size_t payload,
                        const queue_demand& demand, std::size_t peers) noexcept {
    std::size_t receives = count - std::min<std::size_t>(count / 3, 32);
    plan.send_buffers = narrow(count - receives);
    if (demand.completions != 0) {
        plan.completions = demand.completions;
        receives = std::min<std::size_t>(receives, demand.completions / 2);
    } else {
        plan.completions = narrow(std::bit_ceil(receives + 2 * std::size_t{plan.send_depth}) - 1);
    }
    plan.receive_buffers = narrow(receives);
    plan.buffer_size = narrow(payload + header_room);

    // One peer alone never empties the receive queue; many rarely all send at once.
    const std::size_t most = std::min<std::size_t>(receives - control_messages - 2, 64);
    const std::size_t share = receives / peers;
    plan.credits =
        narrow(demand.strict_credits
                   ? std::clamp<std::size_t>(share - std::min<std::size_t>(share, control_messages),
                                             fewest_credits, most)
                   : std::min(std::max(2 * share, receives / 4), most));

    plan.buffer_bytes = in_pages((receives + plan.send_buffers) * plan.buffer_size, demand.page);
    plan.shared_queue_bytes = ring_bytes(plan.completions, completion_entry, demand.page) +
                              ring_bytes(receives, receive_entry, demand.page);
    return plan;
}

} // namespace

queue_plan plan_queues(const queue_demand& demand) noexcept {
    const std::size_t allowance = std::min(demand.budget / 3, most_fixed_bytes);
    const std::size_t peers = std::max<std::size_t>(demand.peers, 2);

    queue_plan base;
    base.send_depth = allowance >= roomy && peers <= allowance / 64_KiB ? 31 : 15;
    base.inline_size = allowance >= roomy ? 220 : 64;
    base.queue_pair_bytes = ring_bytes(base.send_depth, send_entry + base.inline_size, demand.page);
    // Transfers that wait for a connection may have pinned all the rest, so pay for several now.
    base.queue_pairs =
        narrow(std::clamp<std::size_t>(allowance / 3 / base.queue_pair_bytes, 2, peers));

    // The largest buffers of which enough fit, and then as many of them as do.
    const std::size_t promised =
        demand.strict_credits ? peers * (control_messages + fewest_credits) : 0;
    const auto plan_for = [&](std::size_t count, std::size_t payload) {
        return with_buffers(base, count, payload, demand, peers);
    };
    for (std::size_t payload = largest_payload;; payload /= 2) {
        std::size_t count = std::clamp(allowance / payload, fewest_buffers, most_buffers);
        while (count > fewest_buffers && plan_for(count, payload).fixed_bytes() > allowance)
            --count;
        const queue_plan plan = plan_for(count, payload);
        const bool enough = plan.fixed_bytes() <= allowance && plan.receive_buffers >= promised;
        if (enough || payload == smallest_payload) return plan;
    }
}

} // namespace moor::verbs
