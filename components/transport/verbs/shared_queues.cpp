#include "components/transport/verbs/shared_queues.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "components/transport/verbs/channel.hpp"

namespace moor::verbs {
namespace {

using namespace std::chrono_literals;

/// Marks the id of a receive, since a failed completion has no valid opcode.
constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63U;
constexpr std::size_t queue_pairs_made_at_once = 2;
/// For a stopped queue pair to flush. Not every driver raises LAST_WQE_REACHED when it has.
constexpr auto flush_time = 20ms;
/// Long enough for the handshake that took the last spare queue pair to finish first.
constexpr auto restock_delay = 10ms;

memory_budget::reservation reserve(memory_budget& budget, std::size_t bytes) {
    std::optional<memory_budget::reservation> granted = budget.reserve(bytes);
    if (!granted) throw error{status::out_of_resource, budget.explain_shortage(bytes)};
    return std::move(*granted);
}

} // namespace

shared_queues::shared_queues(context& owner, const transport_resources& offered, ibv_pd& domain,
                             const queue_plan& plan)
    : owner_{owner},
      serial_{offered.serial},
      events_{offered.events},
      domain_{domain},
      plan_{plan},
      cost_{reserve(owner.budget(), plan.fixed_bytes())},
      buffers_{plan.buffer_bytes},
      prepaid_{plan.queue_pairs} {
    create_queues(::ibv_get_device_name(domain.context->device));

    pool_.key = registration_->lkey;
    pool_.buffers = plan.send_buffers;
    pool_.signals_every_buffer = domain.context->device->transport_type == IBV_TRANSPORT_IWARP;
    for (std::size_t index = 0; index < plan.send_buffers; ++index) {
        pool_.free_buffers.push_back(buffer_at(plan.receive_buffers + index).data());
    }
    pool_.completions.total = pool_.completions.left = plan.completions - plan.receive_buffers;
    create_first_queue_pairs();

    for (std::uint32_t index = 0; index < plan.receive_buffers; ++index) repost(index);
    watch_for_exhaustion();
}

void shared_queues::create_queues(std::string_view adapter) {
    memory_budget& budget = owner_.budget();
    owner_.machine().place(buffers_, adapter);
    registration_ = create_evicting<decltype(registration_)>(
        budget, plan_.buffer_bytes, "pinning the message buffers", [&] {
            return ibv_reg_mr(&domain_, buffers_.pages().data(), buffers_.pages().size(),
                              IBV_ACCESS_LOCAL_WRITE);
        });

    wakes_.reset(::ibv_create_comp_channel(domain_.context));
    if (!wakes_) throw_errno("creating a completion channel");
    make_nonblocking(wakes_->fd);
    completions_ = create_evicting<decltype(completions_)>(
        budget, plan_.shared_queue_bytes,
        fmt::format("creating a completion queue of {} entries", plan_.completions), [&] {
            return ::ibv_create_cq(domain_.context, static_cast<int>(plan_.completions), nullptr,
                                   wakes_.get(), 0);
        });
    receives_ = create_evicting<decltype(receives_)>(
        budget, plan_.shared_queue_bytes, "creating a shared receive queue", [&] {
            ibv_srq_init_attr wanted{nullptr, {plan_.receive_buffers, 1, 0}};
            return ::ibv_create_srq(&domain_, &wanted);
        });
}

/// No attribute tells how much may go inline, so the first queue pair finds out.
void shared_queues::create_first_queue_pairs() {
    pool_.inline_size = std::min<std::size_t>(plan_.inline_size, send_pool::most_inline);
    while (spare_.size() < queue_pairs_made_at_once) {
        try {
            spare_.push_back(create_queue_pair());
        } catch (const error&) {
            if (pool_.inline_size == 0 || !spare_.empty()) throw;
            pool_.inline_size = std::bit_floor(pool_.inline_size - 1) / 32 * 32;
        }
    }
}

ibv_qp* shared_queues::request_queue_pair() noexcept {
    ibv_qp_init_attr wanted{};
    wanted.qp_type = IBV_QPT_RC;
    wanted.send_cq = wanted.recv_cq = completions_.get();
    wanted.srq = receives_.get();
    wanted.cap.max_send_wr = plan_.send_depth;
    wanted.cap.max_send_sge = 1;
    wanted.cap.max_inline_data = static_cast<std::uint32_t>(pool_.inline_size);
    return ::ibv_create_qp(&domain_, &wanted);
}

std::unique_ptr<queue_pair> shared_queues::adopt(queue_pair::handle handle,
                                                 std::optional<memory_budget::reservation> cost) {
    auto made = std::make_unique<queue_pair>(std::move(handle), plan_.send_depth, pool_, events_);
    if (!cost) --prepaid_;
    made->cost = std::move(cost);
    return made;
}

std::unique_ptr<queue_pair> shared_queues::create_queue_pair() {
    std::optional<memory_budget::reservation> cost;
    if (prepaid_ == 0) cost = reserve(owner_.budget(), plan_.queue_pair_bytes);
    auto handle = create_evicting<queue_pair::handle>(
        owner_.budget(), plan_.queue_pair_bytes,
        fmt::format("creating a queue pair beside the {} that exist",
                    in_use_.size() + spare_.size()),
        [this] { return request_queue_pair(); });
    return adopt(std::move(handle), std::move(cost));
}

/// Making a queue pair is much of the time to connect, so one is kept ready while it is paid for.
void shared_queues::restock() {
    if (!spare_.empty() || prepaid_ == 0) return;
    if (queue_pair::handle made{request_queue_pair()}) spare_.push_back(adopt(std::move(made), {}));
}

queue_pair& shared_queues::lend_queue_pair(verbs_channel& user) {
    if (spare_.empty()) spare_.push_back(create_queue_pair());
    if (spare_.size() == 1 && prepaid_ > 0) {
        restocking_ = serial_.after(restock_delay, [this] { restock(); });
    }
    std::unique_ptr<queue_pair>& lent = in_use_[spare_.back()->get().qp_num];
    lent = std::move(spare_.back());
    spare_.pop_back();
    lent->user = &user;
    return *lent;
}

void shared_queues::take_back(queue_pair& used) noexcept {
    used.user = nullptr;
    ibv_qp_attr stopped{};
    stopped.qp_state = IBV_QPS_ERR;
    ::ibv_modify_qp(&used.get(), &stopped, IBV_QP_STATE);
    used.flushed_at = std::chrono::steady_clock::now() + flush_time;
    if (!grace_) await_flush();
}

void shared_queues::await_flush() noexcept {
    try {
        grace_ = serial_.after(flush_time, [this] { destroy_retired(); });
    } catch (const std::exception&) {
        // It goes with the next one, or at the end.
    }
}

void shared_queues::destroy_retired() noexcept {
    const auto now = std::chrono::steady_clock::now();
    // Some drivers drop a destroyed queue pair's completions, and others still deliver them.
    drain();
    for (const auto& entry : in_use_) {
        queue_pair& each = *entry.second;
        if (each.user == nullptr && each.flushed_at <= now) each.destroy();
    }
    drain();
    std::erase_if(in_use_, [this](const auto& entry) {
        queue_pair& each = *entry.second;
        if (!each.is_destroyed()) return false;
        each.write_off();
        if (!each.cost) ++prepaid_;
        return true;
    });
    if (std::ranges::any_of(in_use_,
                            [](const auto& entry) { return entry.second->user == nullptr; })) {
        await_flush();
    }
    events_.needs_polling();
}

bool shared_queues::is_flushing() const noexcept {
    return std::ranges::any_of(in_use_, [](const auto& entry) {
        return entry.second->user == nullptr && entry.second->is_transferring();
    });
}

bool shared_queues::poll() noexcept {
    std::array<ibv_wc, 16> batch; // NOLINT(cppcoreguidelines-pro-type-member-init): the hot path
    const int count = ::ibv_poll_cq(completions_.get(), batch.size(), batch.data());
    if (count < 0) [[unlikely]] {
        for_each_user(
            [](queue_pair& each) { each.user->fault("the completion queue has failed"); });
        return false;
    }
    for (const ibv_wc& each : std::span{batch}.first(static_cast<unsigned>(count))) dispatch(each);
    return count == batch.size();
}

void shared_queues::drain() noexcept {
    while (poll()) {
    }
}

void shared_queues::dispatch(const ibv_wc& completion) noexcept {
    const auto found = in_use_.find(completion.qp_num);
    queue_pair* const source = found == in_use_.end() ? nullptr : found->second.get();
    verbs_channel* const user = source == nullptr ? nullptr : source->user;
    const bool succeeded = completion.status == IBV_WC_SUCCESS;

    if ((completion.wr_id & receive_mark) != 0) {
        const auto index = static_cast<std::uint32_t>(completion.wr_id);
        if (succeeded && user != nullptr) {
            return user->received(buffer_at(index).first(completion.byte_len), index);
        }
        repost(index);
    } else if (source != nullptr) {
        source->completed(completion.wr_id, succeeded ? status::success : status::unreachable);
    }
    if (user != nullptr) user->completed(completion.status);
}

void shared_queues::repost(std::uint32_t buffer) noexcept {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(buffer_at(buffer).data()), plan_.buffer_size,
                  pool_.key};
    ibv_recv_wr work{receive_mark | buffer, nullptr, &piece, 1};
    ibv_recv_wr* refused = nullptr;
    if (::ibv_post_srq_recv(receives_.get(), &work, &refused) != 0) [[unlikely]] {
        for_each_user([](queue_pair& each) { each.user->fault("the receive queue has failed"); });
    }
}

void shared_queues::watch_for_exhaustion() noexcept {
    ibv_srq_attr wanted{0, 0, 1};
    // A device without this event leaves senders waiting until the program receives.
    ::ibv_modify_srq(receives_.get(), &wanted, IBV_SRQ_LIMIT);
}

void shared_queues::watch_for_wake(bool solicited_only) {
    check_verbs(::ibv_req_notify_cq(completions_.get(), solicited_only ? 1 : 0),
                "asking for completion events");
}

void shared_queues::acknowledge_wake() noexcept {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    if (::ibv_get_cq_event(wakes_.get(), &queue, &unused) == 0) ::ibv_ack_cq_events(queue, 1);
}

std::span<std::byte> shared_queues::buffer_at(std::size_t index) const noexcept {
    return buffers_.pages().subspan(index * plan_.buffer_size, plan_.buffer_size);
}

} // namespace moor::verbs
