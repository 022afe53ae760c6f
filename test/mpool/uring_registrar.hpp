#pragma once

#include <liburing.h>

#include <moor/mpool.hpp>

#include "contrib/examples/uring_pins.h"

namespace moor::test {

/// Real pins without an adapter. The kernel charges them to the user, across processes.
class uring_registrar final : public registrar {
public:
    uring_registrar() {
        if (const int failed = ::io_uring_queue_init(1, &ring_, 0))
            throw_errno("io_uring", -failed);
        if (const int cause = ::uring_pins_open(&ring_, &calls_)) throw_errno("io_uring", cause);
    }
    ~uring_registrar() override {
        ::uring_pins_close(&calls_);
        ::io_uring_queue_exit(&ring_);
    }

    int pin(std::span<const std::byte> pages, access_rights /*rights*/,
            std::unique_ptr<pinned>& result) noexcept override {
        void* handle = nullptr;
        const int cause =
            calls_.pin(calls_.user, const_cast<std::byte*>(pages.data()), pages.size(), 0, &handle);
        if (cause == 0) result = std::make_unique<buffer>(calls_, handle);
        return cause;
    }

    /// Writes through the pinned pages, whatever is mapped at their address now.
    int write(int descriptor, const pinned& through, std::span<const std::byte> data) {
        ::io_uring_prep_write_fixed(::io_uring_get_sqe(&ring_), descriptor, data.data(),
                                    data.size(), 0,
                                    ::uring_pins_index(static_cast<const buffer&>(through).handle));
        ::io_uring_submit(&ring_);
        io_uring_cqe* completion = nullptr;
        if (const int failed = ::io_uring_wait_cqe(&ring_, &completion)) return failed;
        const int written = completion->res;
        ::io_uring_cqe_seen(&ring_, completion);
        return written;
    }

private:
    struct buffer : pinned {
        buffer(const moor_registrar& maker, void* made) : calls{maker}, handle{made} {}
        ~buffer() override { calls.unpin(calls.user, handle); }

        const moor_registrar& calls;
        void* handle;
    };

    io_uring ring_{};
    moor_registrar calls_{};
};

} // namespace moor::test
