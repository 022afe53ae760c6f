#include "components/memory/uffd/watcher.hpp"

namespace moor::uffd {
namespace {

class monitor final : public memory_monitor {
public:
    static constexpr int priority = 50;
    static constexpr std::string_view summary = "Learns from the kernel when pages are unmapped";

    monitor(context& /*owner*/, const params& /*none*/, const resources& /*none*/) {}

    bool watch(address_range pages) noexcept override { return watcher_->watch(pages); }
    void forget(address_range lost) noexcept override { watcher_->forget(lost); }
    [[nodiscard]] bool reports_ahead() const noexcept override { return false; }
    [[nodiscard]] bool caught_up() const noexcept override { return watcher_->caught_up(); }

private:
    watcher::handle watcher_ = watcher::share();
};

} // namespace
} // namespace moor::uffd

MOOR_COMPONENT(memory, uffd, moor::uffd::monitor);
