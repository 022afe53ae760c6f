#include "components/memory/uffd/watcher.hpp"

#include <mutex>
#include <utility>

#include <pthread.h>

#include <moor/cancellation_hold.hpp>

namespace moor::uffd {
namespace {

using interval = boost::icl::interval_set<std::uintptr_t>::interval_type;

interval interval_of(address_range pages) {
    return interval::right_open(pages.begin, pages.end);
}

// Plain values, so that a context may outlive this file's static objects.
constinit std::mutex sharing;
constinit watcher* shared = nullptr;
constinit unsigned sharers = 0;

} // namespace

watcher::handle watcher::share() {
    [[maybe_unused]] static const int once =
        ::pthread_atfork([] { sharing.lock(); }, [] { sharing.unlock(); },
                         [] {
                             if (shared != nullptr) shared->end_session_after_fork();
                             sharing.unlock();
                         });
    const std::lock_guard lock{sharing};
    if (sharers == 0) shared = new watcher;
    ++sharers;
    return handle{shared};
}

void watcher::unshare::operator()(watcher* /*the_one*/) const noexcept {
    const std::lock_guard lock{sharing};
    if (--sharers == 0) delete std::exchange(shared, nullptr);
}

void watcher::start_session() {
    const cancellation_hold uncancelled;
    session_ = std::make_unique<session>();
    current_ = session_.get();
}

void watcher::end_session_after_fork() noexcept {
    const cancellation_hold uncancelled;
    current_ = nullptr;
    if (session_) session_->reader.abandon();
    session_.reset();
    may_restart_ = true;
}

bool watcher::watch(address_range pages) noexcept {
    if (session_ && session_->last_found.covers(pages)) return true;
    try {
        if (std::exchange(may_restart_, false)) start_session();
        if (!session_) return false;
        for (std::uintptr_t next = pages.begin; next < pages.end;) {
            const auto known = session_->watched.find(next);
            if (known != session_->watched.end()) {
                session_->last_found = {known->lower(), known->upper()};
                next = known->upper();
            } else if (!watch_area_at(next)) {
                return false;
            }
        }
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

/// Watches the whole mapping, since watching a part would split it.
bool watcher::watch_area_at(std::uintptr_t address) {
    const cancellation_hold uncancelled;
    if (!session_->allowance.has_room()) return false;
    const auto before = session_->map.area_at(address);
    if (!before || !before->private_anonymous || !session_->reader.watch(before->pages)) {
        return false;
    }
    // Another thread may have replaced part of it meanwhile. What lies around `address` now was
    // one mapping with it after the call above, so it is watched.
    const auto after = session_->map.area_at(address);
    if (!after) return false;
    session_->allowance.count(after->pages);
    session_->watched.add(interval_of(after->pages));
    return true;
}

void watcher::forget(address_range lost) noexcept {
    if (!session_) return;
    session_->last_found = {};
    session_->allowance.note_loss();
    try {
        session_->watched.subtract(interval_of(lost));
    } catch (const std::bad_alloc&) {
        session_->watched.clear();
    }
}

} // namespace moor::uffd
