#include "framework/memory/loss_log.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <moor/cancellation_hold.hpp>
#include <moor/error.hpp>

namespace moor {
namespace {

// Two granule numbers fit in one atomic word. The last granule stands for all higher addresses.
constexpr unsigned granule_bits = 16;
constexpr std::uint64_t last_granule = 0xffff'ffff;

} // namespace

constinit loss_log loss_log::process;

std::optional<std::uint64_t> loss_log::claim(address_range worst_case) noexcept {
    for (;;) {
        const std::uint64_t applied = applied_.load(std::memory_order_acquire);
        std::uint64_t ticket = claimed_.load();
        if (ticket - applied >= capacity) {
            widen_overflow(worst_case);
            return std::nullopt;
        }
        if (claimed_.compare_exchange_weak(ticket, ticket + 1)) return ticket;
    }
}

void loss_log::fill(std::uint64_t ticket, address_range lost) noexcept {
    entry& claimed = entries_[ticket % capacity];
    claimed.lost = lost;
    claimed.filled.store(ticket + 1, std::memory_order_release);
    if ((armed_ && armed_.exchange(false)) || ticket - applied_ == capacity / 2) ring();
}

/// A real-time thread that only yields never gives way to an ordinary one.
void loss_log::let_writer_run(unsigned earlier_tries) noexcept {
    constexpr unsigned most_yields = 16;
    if (earlier_tries < most_yields) {
        std::this_thread::yield();
    } else {
        std::this_thread::sleep_for(std::chrono::microseconds{50});
    }
}

std::uint64_t loss_log::pack(address_range range) noexcept {
    const std::uint64_t first =
        std::min<std::uint64_t>(range.begin >> granule_bits, last_granule - 1);
    const std::uint64_t end =
        std::min<std::uint64_t>((range.end >> granule_bits) + 1, last_granule);
    return first << 32U | end;
}

address_range loss_log::unpack(std::uint64_t hull) noexcept {
    const std::uint64_t end = hull & last_granule;
    return {hull >> 32U << granule_bits,
            end == last_granule ? address_range::everything().end : end << granule_bits};
}

void loss_log::widen_overflow(address_range lost) noexcept {
    std::uint64_t hull = overflow_.load();
    for (;;) {
        const address_range before = hull == 0 ? lost : unpack(hull);
        const address_range after{std::min(before.begin, lost.begin),
                                  std::max(before.end - 1, lost.end - 1)};
        if (overflow_.compare_exchange_weak(hull, pack(after))) return;
    }
}

int loss_log::bell() {
    if (bell_plus_one_ == 0) {
        bell_plus_one_ = check_errno(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") + 1;
    }
    return bell_plus_one_ - 1;
}

void loss_log::ring() noexcept {
    const int callers_errno = errno;
    ++ringers_;
    if (const int bell = bell_plus_one_ - 1; bell >= 0) {
        const eventfd_t once = 1;
        ::syscall(SYS_write, bell, &once, sizeof once); // libc's write is a cancellation point.
    }
    --ringers_;
    errno = callers_errno;
}

void loss_log::silence_bell() noexcept {
    eventfd_t rings = 0;
    ::eventfd_read(bell_plus_one_ - 1, &rings);
}

void loss_log::close_bell() noexcept {
    const cancellation_hold uncancelled;
    const int bell = bell_plus_one_.exchange(0) - 1;
    for (unsigned tries = 0; ringers_ != 0; ++tries) let_writer_run(tries);
    if (bell >= 0) ::close(bell);
}

void loss_log::restart_after_fork() noexcept {
    ringers_ = 0;
    close_bell();
    applied_ = claimed_.load();
    widen_overflow(address_range::everything());
}

void invalidate(std::uintptr_t address, std::size_t length) noexcept {
    const address_range lost{address,
                             address + std::min(length, address_range::everything().end - address)};
    if (lost.size() == 0) return;
    if (const auto ticket = loss_log::process.claim(lost)) loss_log::process.fill(*ticket, lost);
}

loss_report::loss_report() noexcept
    : ticket_{loss_log::process.claim(address_range::everything())} {}

loss_report::~loss_report() {
    if (ticket_) loss_log::process.fill(*ticket_, lost);
}

} // namespace moor
