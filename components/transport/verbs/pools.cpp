#include "components/transport/verbs/pools.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace moor::verbs {

std::vector<message_buffer> buffer_store::add(std::size_t count) {
    memory_budget& budget = owner_.budget();
    const std::size_t bytes = whole_pages(count * stride_);
    batch made{reserve(budget, bytes), mapping{bytes}, {}};
    owner_.machine().place(made.memory, ::ibv_get_device_name(domain_.context->device));
    std::byte* const start = made.memory.pages().data();
    made.registration = create_evicting<decltype(made.registration)>(
        budget, bytes, "pinning the message buffers",
        [&] { return ibv_reg_mr(&domain_, start, bytes, IBV_ACCESS_LOCAL_WRITE); });

    std::vector<message_buffer> buffers;
    for (std::size_t index = 0; index < count; ++index) {
        buffers.push_back({start + index * stride_, made.registration->lkey});
    }
    batches_.push_back(std::move(made));
    return buffers;
}

completion_queues::completion_queues(memory_budget& budget, ibv_context& device,
                                     const device_profile& profile, const queue_plan& plan)
    : budget_{budget},
      device_{device},
      profile_{profile},
      plan_{plan},
      wakes_{::ibv_create_comp_channel(&device)},
      receives_{plan.receive_buffers.first} {
    if (!wakes_) throw_errno("creating a completion channel");
    make_nonblocking(wakes_->fd);
    // Sends get all that the receives can never need, and otherwise enough for two queue pairs.
    const std::uint32_t entries = plan.completions.first;
    const std::uint32_t spare = entries - std::min(entries, plan.receive_buffers.most);
    const std::uint32_t most = plan.completions.most - plan.receive_buffers.most;
    add(entries, std::max(spare, std::min({2 * plan.send_depth, entries - receives_, most})));
}

void completion_queues::add(std::uint32_t entries, std::size_t sends) {
    const std::size_t bytes = profile_.completion_queue_bytes(entries);
    completion_queue made{reserve(budget_, bytes), {}, entries, {sends, sends}};
    made.handle = create_evicting<decltype(made.handle)>(
        budget_, bytes, fmt::format("creating a completion queue of {} entries", entries), [&] {
            return ::ibv_create_cq(&device_, static_cast<int>(entries), nullptr, wakes_.get(), 0);
        });
    if (!queues_.empty()) {
        check_verbs(::ibv_req_notify_cq(made.handle.get(), solicited_only_ ? 1 : 0),
                    "asking for completion events");
    }
    queues_.push_back(std::move(made));
}

bool completion_queues::may_afford(std::uint32_t entries) const noexcept {
    std::size_t bytes = profile_.completion_queue_bytes(entries);
    for (const completion_queue& each : queues_) {
        bytes += profile_.completion_queue_bytes(each.entries);
    }
    return bytes <= plan_.grown.completion_queues;
}

void completion_queues::resize(completion_queue& queue, std::size_t wanted) noexcept {
    const std::uint32_t entries =
        std::min(full_ring(static_cast<std::uint32_t>(wanted)), plan_.completions.most);
    if (!resizable_ || entries <= queue.entries) return;
    try {
        const std::size_t bytes = profile_.completion_queue_bytes(entries);
        memory_budget::reservation cost = reserve(budget_, bytes);
        resizable_ = budget_.create_evicting(bytes, [&] {
            return ::ibv_resize_cq(queue.handle.get(), static_cast<int>(entries));
        }) == 0;
        if (!resizable_) return;
        queue.cost = std::move(cost);
        queue.entries = entries;
    } catch (const std::exception&) {
        // The budget may have room the next time.
    }
}

std::uint32_t completion_queues::hold_receives(std::uint32_t wanted) noexcept {
    for (completion_queue& each : queues_) {
        resize(each, wanted + each.sends.total);
        wanted = std::min(wanted, each.entries - static_cast<std::uint32_t>(each.sends.total));
    }
    return receives_ = std::max(receives_, wanted);
}

completion_queue& completion_queues::hold_sends(std::size_t sends) noexcept {
    for (const completion_queue& each : queues_) sends -= std::min(sends, each.sends.total);
    completion_queue& newest = queues_.back();
    const std::size_t most = plan_.completions.most - plan_.receive_buffers.most;
    if (sends == 0 || newest.sends.total >= most) return newest;

    const std::size_t wanted = std::min(newest.sends.total + sends, most);
    resize(newest, receives_ + wanted);
    if (receives_ + wanted <= newest.entries) {
        newest.sends = {wanted, newest.sends.left + (wanted - newest.sends.total)};
    } else if (!resizable_) {
        // Queue pairs cannot move, but new ones can have a queue of their own.
        const std::size_t room = std::min(2 * newest.sends.total, most);
        const auto entries = static_cast<std::uint32_t>(
            std::max<std::size_t>(receives_, newest.entries - newest.sends.total) + room);
        try {
            if (may_afford(entries) && has_objects_to_spare(device_)) add(entries, room);
        } catch (const std::exception&) {
            // Then more queue pairs share the room that there is.
        }
    }
    return queues_.back();
}

void completion_queues::watch_for_wake(bool solicited_only) {
    solicited_only_ = solicited_only;
    for (const completion_queue& each : queues_) {
        check_verbs(::ibv_req_notify_cq(each.handle.get(), solicited_only ? 1 : 0),
                    "asking for completion events");
    }
}

void completion_queues::acknowledge_wake() {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    if (::ibv_get_cq_event(wakes_.get(), &queue, &unused) == 0)
        return ::ibv_ack_cq_events(queue, 1);
    if (errno != EAGAIN) throw_errno("cannot read the adapter's completion events");
}

} // namespace moor::verbs
