// A monitor that relies on the program to report what it unmaps, and keeps huge buffers out of the
// caches. A monitor that learns of losses by itself passes each one to moor::invalidate().
// <moor/memory.hpp> has the contract.
#include <moor/memory.hpp>

namespace {

struct watch_resources {
    static constexpr moor::resource_id id{"memory_THE_NAME_resources", 1};
    using general = moor::monitor_resources; // What callers offer who do not know this type.
    static watch_resources from(const general& offered) { return {offered.host_reports}; }

    bool program_reports = false;
};

class monitor final : public moor::memory_monitor {
public:
    static constexpr int priority = 5;
    static constexpr std::string_view summary = "Trusts the program, for buffers up to a size";
    using resources = watch_resources;

    struct params {
        moor::byte_size max_size{1 << 30};
        void bind(moor::binder& bind) {
            bind("max_size", max_size, "Larger buffers are pinned for each use");
        }
    };

    monitor(moor::context& /*owner*/, const params& given, const resources& offered)
        : max_size_{given.max_size.bytes} {
        if (!offered.program_reports) {
            throw moor::error{moor::status::not_available, "memory_host_reports is off"};
        }
    }

    bool watch(moor::address_range pages) noexcept override { return pages.size() <= max_size_; }
    [[nodiscard]] bool reports_ahead() const noexcept override { return true; }

private:
    std::size_t max_size_;
};

} // namespace

MOOR_COMPONENT(memory, THE_NAME, monitor);
