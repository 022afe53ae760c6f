#include <moor/memory.hpp>

namespace moor {
namespace {

/// The program calls invalidate() itself, so all that is left to do is to trust it.
struct host_monitor final : memory_monitor {
    static constexpr int priority = 80;
    static constexpr std::string_view summary = "Relies on the program to report what it unmaps";
    using resources = monitor_resources;

    host_monitor(context& /*owner*/, const params& /*none*/, const resources& offered) {
        if (!offered.host_reports) throw error{status::not_available, "memory_host_reports is off"};
    }

    bool watch(address_range /*pages*/) noexcept override { return true; }
    [[nodiscard]] bool reports_ahead() const noexcept override { return true; }
};

} // namespace
} // namespace moor

MOOR_COMPONENT(memory, host, moor::host_monitor);
