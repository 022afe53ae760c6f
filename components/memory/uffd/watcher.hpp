#pragma once

#include <atomic>
#include <memory>

#include <boost/icl/interval_set.hpp>

#include "components/memory/uffd/event_reader.hpp"
#include "components/memory/uffd/mapping_allowance.hpp"
#include "components/memory/uffd/memory_map.hpp"

namespace moor::uffd {

/// Watches mappings, and remembers which. A mapping can have only one userfaultfd, so all contexts
/// in a process share one watcher.
class watcher {
public:
    struct unshare {
        void operator()(watcher* the_one) const noexcept;
    };
    using handle = std::unique_ptr<watcher, unshare>;

    static handle share();

    bool watch(address_range pages) noexcept;
    void forget(address_range lost) noexcept;

    [[nodiscard]] bool caught_up() const noexcept {
        const session* current = current_.load(std::memory_order_acquire);
        return current == nullptr || !current->reader.event_is_due();
    }

private:
    /// All that belongs to one address space. A child of fork starts its own when it needs one.
    struct session {
        memory_map map;
        event_reader reader;
        mapping_allowance allowance;
        boost::icl::interval_set<std::uintptr_t> watched;
        address_range last_found; ///< Part of `watched`. Misses tend to fall in one mapping.
    };

    watcher() { start_session(); }

    void start_session();
    void end_session_after_fork() noexcept;
    bool watch_area_at(std::uintptr_t address);

    std::unique_ptr<session> session_;
    std::atomic<const session*> current_{nullptr};
    bool may_restart_ = false;
};

} // namespace moor::uffd
