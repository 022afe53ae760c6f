#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include <moor/biased_mutex.hpp>

namespace moor::ompi {

/// Lends objects that Open MPI holds by pointer, and keeps them for reuse. Thread-safe.
template <class T>
class recycler {
public:
    T& take() {
        const std::lock_guard lock{mutex_};
        if (idle_.empty()) {
            if (idle_.capacity() <= all_.size()) idle_.reserve(2 * all_.size() + 1);
            return all_.emplace_back();
        }
        T& reused = *idle_.back();
        idle_.pop_back();
        return reused;
    }

    void give_back(T& lent) noexcept {
        const std::lock_guard lock{mutex_};
        if constexpr (requires { lent.shed(); }) {
            if (idle_.size() >= kept_whole) lent.shed();
        }
        idle_.push_back(&lent);
    }

    /// Visits the lent and the idle alike.
    template <class Visitor>
    void for_each(Visitor visit) {
        const std::lock_guard lock{mutex_};
        for (T& each : all_) visit(each);
    }

private:
    /// What a burst leaves idle beyond this gives up its large buffers.
    static constexpr std::size_t kept_whole = 64;

    biased_mutex mutex_;
    std::vector<T*> idle_; ///< Has capacity for all.
    std::deque<T> all_;
};

} // namespace moor::ompi
