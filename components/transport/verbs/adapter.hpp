// One RDMA device: its ports, its protection domain and, from first use, its queues.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "components/transport/verbs/inbox.hpp"
#include "components/transport/verbs/ports.hpp"
#include "components/transport/verbs/shared_queues.hpp"

namespace moor::verbs {

/// What an adapter needs of its transport.
struct adapter_setting {
    context& owner;
    const transport_resources& offered;
    inbox& letters;
    queue_demand demand; ///< The job's size and the user's choices.
    /// Has the channels act on what a handler found.
    std::function<void()> attend;
    std::function<void(const local_port&)> port_changed;
};

/// The plan for what the budget has left. Throws, with the limit that decides, if none fits.
queue_plan plan_within_budget(context& owner, const job_shape& job, queue_demand demand);

class adapter final : public rma_domain, private registrar {
public:
    /// `number` names it in keys, and is not 0.
    adapter(adapter_setting setting, usable_device device, std::uint16_t number);

    [[nodiscard]] std::span<const usable_port> ports() const noexcept { return device_.ports; }
    [[nodiscard]] std::uint16_t number() const noexcept { return number_; }
    [[nodiscard]] bool is_iwarp() const noexcept;

    /// Makes the queues and the pool, unless they exist.
    void open();
    /// Null until open().
    [[nodiscard]] shared_queues* queues() const noexcept { return queues_.get(); }

    /// Sets aside receive buffers for a connection, and returns its credits.
    std::uint16_t promise_credits();
    /// Returns whether there are receive buffers for a connection's credits to rise so far.
    bool raise_credits(std::uint16_t credits, std::uint16_t wanted) noexcept;
    void withdraw_credits(std::uint16_t credits) noexcept;

    mpool& pool() noexcept override { return *pool_; }
    [[nodiscard]] direct_key key_of(const region& held) const noexcept override;
    [[nodiscard]] access_rights rights_to_get() const noexcept override;
    [[nodiscard]] bool confirms_puts() const noexcept override { return !is_iwarp(); }
    [[nodiscard]] static std::uint32_t local_key_of(const region& held) noexcept;

private:
    int pin(std::span<const std::byte> pages, access_rights rights,
            std::unique_ptr<pinned>& result) noexcept override;

    std::unique_ptr<shared_queues> create_queues();
    void take_wake();
    void look_for_wakes();
    void take_device_event();
    void refill_receive_queue();
    void check_ports();

    adapter_setting setting_;
    usable_device device_;
    std::uint16_t number_;
    owned<ibv_pd, ::ibv_dealloc_pd> domain_;
    std::unique_ptr<mpool> pool_;
    std::unique_ptr<shared_queues> queues_;
    std::uint32_t promised_ = 0;
    const char* ruin_ = nullptr; ///< The event after which its queues no longer work.

    subscription device_events_;
    subscription wakes_;
    subscription rest_;
    subscription second_refill_;
    subscription outage_;
};

} // namespace moor::verbs
