#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include <moor/budget.hpp>
#include <moor/caching_pool.hpp>
#include <moor/memory.hpp>
#include <moor/statistics.hpp>
#include <moor/topology.hpp>

#include "test/support/folders.hpp"

namespace moor::test {

using settings = std::map<std::string, std::string>;

inline const std::size_t page = page_size();

inline std::string in_pages(std::size_t count) {
    return std::to_string(count * page);
}

inline address_range range_of(std::span<const std::byte> memory) {
    const auto begin = reinterpret_cast<std::uintptr_t>(memory.data());
    return {begin, begin + memory.size()};
}

inline std::span<std::byte> pages_of(const mapping& memory, std::size_t first,
                                     std::size_t count = 1) {
    return memory.pages().subspan(first * page, count * page);
}

/// Counts pins, and refuses as an adapter would. Unless `real` is set, it pins nothing.
class counting_registrar : public registrar {
public:
    struct record : pinned {
        record(counting_registrar& by, address_range range, access_rights granted);
        ~record() override;

        counting_registrar& maker;
        address_range pages;
        access_rights rights;
        std::size_t serial; ///< 1 for the first pin, and so on.
        std::unique_ptr<pinned> real;
    };

    int pin(std::span<const std::byte> pages, access_rights rights,
            std::unique_ptr<pinned>& result) noexcept override;

    std::unique_ptr<registrar> real;
    std::function<int(address_range)> refuse; ///< Returns 0 or an errno.
    std::function<void(const record&)> on_unpin;
    std::atomic<std::size_t> attempts{0};
    std::atomic<std::size_t> pins{0};
    std::atomic<std::size_t> entries{0};
    std::atomic<std::size_t> bytes{0};
};

inline const counting_registrar::record& record_of(const lease& held) {
    return held->handle<counting_registrar::record>();
}

/// A context and a pool. Unless node_directory is set, they meet no other process.
struct pool_rig {
    explicit pool_rig(const settings& chosen = {}, std::string_view component = {});

    lease hold(std::span<const std::byte> memory, access_rights rights = access_rights::all) const {
        return {*pool, memory, rights};
    }
    /// Acquires and releases. Returns the pin's serial number, or 0 if it was refused.
    std::size_t use(std::span<const std::byte> memory,
                    access_rights rights = access_rights::all) const;

    temporary_folder node;
    context owner;
    counting_registrar pins;
    std::unique_ptr<mpool> pool;
};

/// Waits, for long enough even on a loaded machine.
bool eventually(const std::function<bool()>& condition);

} // namespace moor::test
