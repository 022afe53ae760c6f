#include "components/transport/verbs/inbox.hpp"

#include <utility>

#include "components/transport/verbs/channel.hpp"
#include "components/transport/verbs/shared_queues.hpp"

namespace moor::verbs {

arrival inbox::open() noexcept {
    opened_ = std::move(waiting_.front());
    waiting_.pop_front();
    return {opened_.from, opened_.label, opened_.data};
}

void inbox::release() noexcept {
    if (opened_.lender != nullptr) opened_.lender->repost(opened_.buffer);
    opened_.from->released();
}

void inbox::vacate_buffers() {
    for (letter& each : waiting_) {
        if (each.lender == nullptr) continue;
        each.copy.assign(each.data.begin(), each.data.end());
        each.data = each.copy;
        std::exchange(each.lender, nullptr)->repost(each.buffer);
    }
}

} // namespace moor::verbs
