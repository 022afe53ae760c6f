#pragma once

#include <atomic>
#include <cerrno>
#include <memory>
#include <thread>

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include <moor/file_descriptor.hpp>
#include <moor/memory.hpp>

namespace moor::uffd {

/// A userfaultfd, and the thread that turns its events into loss reports. A call that unmaps
/// watched pages waits for that thread, which therefore never allocates, frees or locks.
class event_reader {
public:
    /// Throws the reason if userfaultfd is denied, or does not behave as it must.
    event_reader();
    event_reader(const event_reader&) = delete;
    event_reader& operator=(const event_reader&) = delete;
    ~event_reader();

    /// Asks for events on whole mappings.
    [[nodiscard]] bool watch(address_range pages) const noexcept;

    /// Whether pages have gone whose event has not been read yet.
    [[nodiscard]] bool event_is_due() const noexcept {
        // The kernel answers EAGAIN from before the pages go until their event has been read.
        // Otherwise it refuses the empty range, which takes no lock. test() checks that order.
        static constexpr uffdio_writeprotect nothing{};
        return ::ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing) != 0 && errno != EINVAL;
    }

    /// In a child of fork, whose copy of the descriptor would keep the parent's events coming.
    void abandon() noexcept;

private:
    void read_events() noexcept;
    void report_next_event() noexcept;
    void test();
    void stop() noexcept;

    file_descriptor events_;
    file_descriptor stop_;
    std::atomic<bool> stopping_{false};
    std::atomic<bool> foresaw_event_{false};
    std::unique_ptr<std::thread> thread_;
};

} // namespace moor::uffd
