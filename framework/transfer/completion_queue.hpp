#pragma once

#include <utility>

#include <moor/messenger.hpp>

namespace moor {

/// Operations that have ended, until the program can be told. Adding one cannot fail.
class completion_queue {
public:
    void push(completion& ended, status outcome) noexcept {
        ended.outcome_ = outcome;
        ended.next_ = nullptr;
        (first_ == nullptr ? first_ : last_->next_) = &ended;
        last_ = &ended;
    }

    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }

    /// Completes the oldest, with `held` unlocked meanwhile.
    void complete_one(strand& held) noexcept {
        completion& oldest = *std::exchange(first_, first_->next_);
        const status outcome = oldest.outcome_;
        held.unlock();
        oldest.complete(outcome);
        held.lock();
    }

private:
    completion* first_ = nullptr;
    completion* last_ = nullptr;
};

} // namespace moor
