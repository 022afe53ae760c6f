#include "components/transport/verbs/adapter.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "components/transport/verbs/channel.hpp"

namespace moor::verbs {
namespace {

using namespace std::chrono_literals;

/// For messages that had taken a buffer, but had not all arrived, when the buffers ran out.
constexpr auto second_refill_delay = 10ms;
/// Where every message raises an event, this limits how often the service thread looks.
constexpr auto rest_between_wakes = 1ms;

struct registration final : pinned {
    owned<ibv_mr, ::ibv_dereg_mr> handle;
};

unsigned flags_for(access_rights rights) noexcept {
    constexpr std::array<std::pair<access_rights, unsigned>, 4> flags{{
        {access_rights::local_write, IBV_ACCESS_LOCAL_WRITE},
        {access_rights::remote_read, IBV_ACCESS_REMOTE_READ},
        {access_rights::remote_write, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE},
        {access_rights::remote_atomic, IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE},
    }};
    unsigned all = 0;
    for (const auto& [right, flag] : flags) all |= allows(rights, right) ? flag : 0;
    return all;
}

} // namespace

queue_plan plan_within_budget(context& owner, const job_shape& job, queue_demand demand) {
    const std::size_t room = owner.budget().room_for_regions();
    // Queues and buffers are never given back, so each rank keeps to its part of the node's budget.
    const std::size_t node =
        owner.read<budget_params>().node_memory_budget.bytes.value_or(size_limit::unlimited);
    demand.budget = std::min({demand.budget, room, node / std::max(job.ranks_on_node, 1U)});
    queue_plan plan = plan_queues(demand);
    if (plan.fits(room)) return plan;

    const std::string shortage = owner.budget().explain_shortage(plan.grown.total());
    if (!demand.has_chosen_sizes()) throw error{status::out_of_resource, shortage};
    throw error{status::bad_parameter, explain_misfit(demand, plan) + "\n" + shortage};
}

adapter::adapter(adapter_setting setting, usable_device device, std::uint16_t number)
    : setting_{std::move(setting)}, device_{std::move(device)}, number_{number} {
    make_nonblocking(device_.handle->async_fd);
    device_events_ = setting_.offered.serial.watch(device_.handle->async_fd, readiness::readable,
                                                   [this] { take_device_event(); });
}

bool adapter::is_iwarp() const noexcept {
    return device_.ports.front().address.kind == port_kind::iwarp;
}

void adapter::open() {
    // A connection would seem to open, and never complete anything.
    if (ruin_ != nullptr)
        throw error{status::failure, std::string{"the adapter has failed: "} + ruin_};
    if (queues_) return;
    if (!domain_) {
        domain_ = create_evicting<decltype(domain_)>(
            setting_.owner.budget(), page_size(), "creating a protection domain",
            [&] { return ::ibv_alloc_pd(device_.handle.get()); });
    }
    std::unique_ptr<shared_queues> made = create_queues();
    if (!pool_) pool_ = setting_.owner.create_mpool(mpool_resources{*this});
    wakes_ = setting_.offered.serial.watch(made->completions().wake_descriptor(),
                                           readiness::readable, [this] { take_wake(); });
    made->completions().watch_for_wake(device_.has_solicited_events);
    queues_ = std::move(made);
}

/// The kernel may allow less than the budget says, so a refusal leads to a smaller plan.
std::unique_ptr<shared_queues> adapter::create_queues() {
    context& owner = setting_.owner;
    const job_shape& job = setting_.offered.job;
    queue_demand demand = setting_.demand;
    demand.device = advertised_profile(*device_.handle);
    for (queue_plan plan = plan_within_budget(owner, job, demand);;) {
        try {
            demand.device = survey(owner.budget(), *domain_, demand.device, plan);
            plan = plan_within_budget(owner, job, demand);
            owner.trace(transport::framework, verbosity::component,
                        fmt::format("the queues and buffers of {}:\n{}",
                                    ::ibv_get_device_name(device_.handle->device),
                                    fmt::join(itemise(plan), "\n")));
            return std::make_unique<shared_queues>(owner, setting_.offered, *domain_, demand.device,
                                                   plan);
        } catch (const error& failure) {
            if (failure.code() != status::out_of_resource) throw;
            const std::size_t refused = demand.budget = plan.fixed.total();
            plan = plan_within_budget(owner, job, demand);
            if (plan.fixed.total() < refused) continue;
            throw error{failure.code(), fmt::format("{}; {}", failure.what(),
                                                    owner.budget().explain_shortage(refused))};
        }
    }
}

std::uint16_t adapter::promise_credits() {
    const queue_plan& plan = queues_->plan();
    if (!is_iwarp()) return static_cast<std::uint16_t>(plan.credits.first);
    queues_->want_receive_buffers(promised_ + plan.credits.first + control_messages);
    const std::uint32_t left = queues_->receive_buffers() - promised_;
    if (left < control_messages + fewest_credits) {
        throw error{status::out_of_resource,
                    fmt::format("all {} receive buffers are promised to other peers, which iWARP "
                                "cannot share; raise memory_budget or the locked-memory limit",
                                queues_->receive_buffers())};
    }
    const std::uint32_t credits = std::min(plan.credits.first, left - control_messages);
    promised_ += credits + control_messages;
    return static_cast<std::uint16_t>(credits);
}

bool adapter::raise_credits(std::uint16_t credits, std::uint16_t wanted) noexcept {
    const growth buffers = queues_->plan().receive_buffers;
    const std::uint32_t promised = promised_ + wanted - credits;
    // On iWARP some buffers stay for peers yet to come. Elsewhere it is enough that one peer alone
    // never empties the receive queue.
    const std::uint32_t needed =
        is_iwarp() ? std::max(promised, std::min(promised + buffers.first, buffers.most))
                   : wanted + control_messages + 2;
    queues_->want_receive_buffers(needed);
    if (queues_->receive_buffers() < needed) return false;
    if (is_iwarp()) promised_ = promised;
    return true;
}

void adapter::withdraw_credits(std::uint16_t credits) noexcept {
    if (is_iwarp()) promised_ -= credits + control_messages;
}

int adapter::pin(std::span<const std::byte> pages, access_rights rights,
                 std::unique_ptr<pinned>& result) noexcept {
    std::unique_ptr<registration> made{new (std::nothrow) registration};
    if (!made) return ENOMEM;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the rights decide who may write
    auto* const start = const_cast<std::byte*>(pages.data());
    made->handle.reset(ibv_reg_mr(domain_.get(), start, pages.size(), flags_for(rights)));
    if (!made->handle) return errno;
    result = std::move(made);
    return 0;
}

direct_key adapter::key_of(const region& held) const noexcept {
    return {number_, held.handle<registration>().handle->rkey};
}

std::uint32_t adapter::local_key_of(const region& held) noexcept {
    return held.handle<registration>().handle->lkey;
}

access_rights adapter::rights_to_get() const noexcept {
    // On iWARP the answer to a read is a write by the peer.
    return is_iwarp() ? access_rights::local_write | access_rights::remote_write
                      : access_rights::local_write;
}

void adapter::take_wake() {
    queues_->completions().acknowledge_wake();
    if (device_.has_solicited_events) return look_for_wakes();
    rest_ = setting_.offered.serial.after(rest_between_wakes, [this] { look_for_wakes(); });
}

void adapter::look_for_wakes() {
    queues_->completions().watch_for_wake(device_.has_solicited_events);
    queues_->drain();
    setting_.attend();
}

void adapter::take_device_event() {
    ibv_async_event event{};
    if (::ibv_get_async_event(device_.handle.get(), &event) == 0) {
        ::ibv_ack_async_event(&event);
    } else if (errno == EIO) {
        // The device has gone. Its descriptors stay readable for ever, and watching would spin.
        event.event_type = IBV_EVENT_DEVICE_FATAL;
        device_events_ = {};
        wakes_ = {};
    } else {
        if (errno != EAGAIN) throw_errno("cannot read the adapter's events");
        return;
    }

    const auto fail = [&](auto is_affected) {
        if (!queues_) return;
        queues_->drain();
        queues_->for_each_user([&](queue_pair& each) {
            if (is_affected(each)) each.user->fault(::ibv_event_type_str(event.event_type));
        });
        setting_.attend();
    };
    switch (event.event_type) {
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        if (!queues_) return;
        queues_->note_exhaustion();
        second_refill_ =
            setting_.offered.serial.after(second_refill_delay, [this] { refill_receive_queue(); });
        return refill_receive_queue();
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        ruin_ = ::ibv_event_type_str(event.event_type);
        return fail([](const queue_pair&) { return true; });
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        return fail([&](const queue_pair& each) { return &each.get() == event.element.qp; });
    case IBV_EVENT_PORT_ERR:
        // Idle connections get as long as retries give busy ones.
        outage_ = setting_.offered.serial.after(retry_span(device_.ports.front()),
                                                [this] { check_ports(); });
        return;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
        for (const usable_port& port : device_.ports) {
            if (port.address.number == event.element.port_num) setting_.port_changed(port);
        }
        return;
    default:
        return;
    }
}

/// The program is not receiving. Without buffers, its peers' messages would wait in their send
/// queues, holding their buffers and holding up their wakes.
void adapter::refill_receive_queue() {
    queues_->watch_for_exhaustion();
    queues_->drain();
    setting_.letters.vacate_buffers();
    setting_.attend();
}

void adapter::check_ports() {
    if (!queues_) return;
    for (const usable_port& port : device_.ports) {
        if (query_port(*device_.handle, port.address.number).state == IBV_PORT_ACTIVE) continue;
        queues_->for_each_user([&](queue_pair& each) {
            if (each.user->uses(port)) each.user->fault("the local port is down");
        });
    }
    setting_.attend();
}

} // namespace moor::verbs
