// An adapter's completion queue, receive queue and buffers, and the queue pairs that use them.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <moor/topology.hpp>

#include "components/transport/verbs/queue_pair.hpp"
#include "components/transport/verbs/sizing.hpp"

namespace moor::verbs {

/// Makes an object with `create`, which returns null and sets errno on failure, evicting for it.
template <class Handle, class Create>
Handle create_evicting(memory_budget& budget, std::size_t bytes, std::string_view what,
                       Create create) {
    Handle made;
    const int failure = budget.create_evicting(bytes, [&] {
        errno = 0;
        made.reset(create());
        return made ? 0 : (errno != 0 ? errno : EINVAL);
    });
    check_verbs(failure, what);
    return made;
}

class shared_queues {
public:
    /// Throws status::out_of_resource if the plan does not fit.
    shared_queues(context& owner, const transport_resources& offered, ibv_pd& domain,
                  const queue_plan& plan);

    [[nodiscard]] const queue_plan& plan() const noexcept { return plan_; }

    /// Throws status::out_of_resource if there can be no more just now.
    queue_pair& lend_queue_pair(verbs_channel& user);
    /// Stops the queue pair. It is destroyed once the adapter has given back what it held.
    void take_back(queue_pair& used) noexcept;

    /// Hands what has completed to the channels. Returns whether there may be more.
    bool poll() noexcept;
    void drain() noexcept;
    void repost(std::uint32_t buffer) noexcept;

    /// Asks for one IBV_EVENT_SRQ_LIMIT_REACHED, when the last receive buffer is taken.
    void watch_for_exhaustion() noexcept;
    /// Asks for one event, on a solicited message or else on any completion.
    void watch_for_wake(bool solicited_only);
    /// Readable from that event until acknowledge_wake().
    [[nodiscard]] int wake_descriptor() const noexcept { return wakes_->fd; }
    void acknowledge_wake() noexcept;

    /// Visits the channels that have a queue pair here.
    template <class Visitor>
    void for_each_user(Visitor visit) {
        for (const auto& entry : in_use_) {
            if (entry.second->user != nullptr) visit(*entry.second);
        }
    }

    /// Whether a queue pair that was taken back still has requests to report.
    [[nodiscard]] bool is_flushing() const noexcept;

private:
    void create_queues(std::string_view adapter);
    void create_first_queue_pairs();
    ibv_qp* request_queue_pair() noexcept;
    std::unique_ptr<queue_pair> adopt(queue_pair::handle handle,
                                      std::optional<memory_budget::reservation> cost);
    std::unique_ptr<queue_pair> create_queue_pair();
    void restock();
    void dispatch(const ibv_wc& completion) noexcept;
    void await_flush() noexcept;
    void destroy_retired() noexcept;
    [[nodiscard]] std::span<std::byte> buffer_at(std::size_t index) const noexcept;

    context& owner_;
    strand& serial_;
    transport_events& events_;
    ibv_pd& domain_;
    queue_plan plan_;
    memory_budget::reservation cost_;

    mapping buffers_;
    owned<ibv_mr, ::ibv_dereg_mr> registration_;
    owned<ibv_comp_channel, ::ibv_destroy_comp_channel> wakes_;
    owned<ibv_cq, ::ibv_destroy_cq> completions_;
    owned<ibv_srq, ::ibv_destroy_srq> receives_;
    send_pool pool_;

    std::size_t prepaid_;
    std::vector<std::unique_ptr<queue_pair>> spare_;
    std::unordered_map<std::uint32_t, std::unique_ptr<queue_pair>> in_use_; ///< By number.
    subscription grace_;
    subscription restocking_;
};

} // namespace moor::verbs
