// What an adapter's connections share and what grows with their traffic: buffers, and room for
// completions.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include <moor/context.hpp>
#include <moor/topology.hpp>

#include "components/transport/verbs/survey.hpp"

namespace moor::verbs {

/// A number of things that queue pairs take and give back.
struct stock {
    std::size_t total = 0;
    std::size_t left = 0;

    /// From here on every request asks for a completion. What idle queue pairs keep, in requests
    /// that asked for none, thus never exceeds half.
    [[nodiscard]] bool is_low() const noexcept { return 2 * left <= total; }
};

/// Tells a lasting shortage from a burst, for which pinning more would not pay.
class pressure {
public:
    /// Notes that `size` things were too few when `uses` of them had been used in all. Returns true
    /// once that has happened again and again.
    bool persists(std::uint64_t uses, std::size_t size) noexcept {
        const std::uint64_t since = uses - last_;
        if (2 * since < size) return false; // The same shortage still.
        last_ = uses;
        if (since > longest_lull * size) shortages_ = 0;
        if (++shortages_ < patience) return false;
        shortages_ = 0;
        return true;
    }

private:
    static constexpr unsigned patience = 64;
    static constexpr std::size_t longest_lull = 64;

    std::uint64_t last_ = 0;
    unsigned shortages_ = 0;
};

struct message_buffer {
    std::byte* data = nullptr;
    std::uint32_t key = 0;
};

/// Pins buffers, a batch at a time, for as long as it exists.
class buffer_store {
public:
    buffer_store(context& owner, ibv_pd& domain, std::size_t stride) noexcept
        : owner_{owner}, domain_{domain}, stride_{stride} {}

    /// Throws status::out_of_resource if they do not fit.
    std::vector<message_buffer> add(std::size_t count);

private:
    struct batch {
        memory_budget::reservation cost;
        mapping memory;
        owned<ibv_mr, ::ibv_dereg_mr> registration;
    };

    context& owner_;
    ibv_pd& domain_;
    std::size_t stride_;
    std::vector<batch> batches_;
};

/// It cannot overrun: it has an entry for every receive buffer, since any of them may complete
/// here, and its queue pairs take one of `sends` for each request.
struct completion_queue {
    memory_budget::reservation cost;
    owned<ibv_cq, ::ibv_destroy_cq> handle;
    std::uint32_t entries = 0;
    stock sends{};
};

/// One completion queue that is resized or, if the device refuses that, several.
class completion_queues {
public:
    completion_queues(memory_budget& budget, ibv_context& device, const device_profile& profile,
                      const queue_plan& plan);

    /// Stable while more are added.
    [[nodiscard]] std::deque<completion_queue>& all() noexcept { return queues_; }

    /// Makes room for `wanted` receive buffers if it can. Returns how many there may be.
    std::uint32_t hold_receives(std::uint32_t wanted) noexcept;
    /// The queue for a new queue pair. All together get room for `sends` requests if they can.
    completion_queue& hold_sends(std::size_t sends) noexcept;

    /// Asks for one event, on a solicited message or else on any completion.
    void watch_for_wake(bool solicited_only);
    /// Readable from that event until acknowledge_wake().
    [[nodiscard]] int wake_descriptor() const noexcept { return wakes_->fd; }
    void acknowledge_wake();

private:
    void add(std::uint32_t entries, std::size_t sends);
    void resize(completion_queue& queue, std::size_t wanted) noexcept;
    [[nodiscard]] bool may_afford(std::uint32_t entries) const noexcept;

    memory_budget& budget_;
    ibv_context& device_;
    device_profile profile_;
    const queue_plan& plan_;
    owned<ibv_comp_channel, ::ibv_destroy_comp_channel> wakes_;
    std::deque<completion_queue> queues_;
    std::uint32_t receives_;
    bool resizable_ = true;
    bool solicited_only_ = false;
};

} // namespace moor::verbs
