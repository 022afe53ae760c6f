// Processes that compete for one limit.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <vector>

#include "test/mpool/remote.hpp"
#include "test/mpool/rig.hpp"

namespace moor::test {

inline constexpr std::size_t buffer_size = 256_KiB;

/// Room for a number of buffers, which several processes share.
class shared_limit {
public:
    virtual ~shared_limit() = default;

    /// In a new process, puts it under the limit. Returns real pins, or null to only count them.
    virtual std::unique_ptr<registrar> enter(settings& chosen) const = 0;
};

using limit_maker = std::unique_ptr<shared_limit> (*)(std::size_t buffers, std::size_t processes);

std::unique_ptr<shared_limit> make_node_budget(std::size_t buffers, std::size_t processes);
/// The locked-memory limit of an ordinary user, as io_uring applies it.
std::unique_ptr<shared_limit> make_uring_limit(std::size_t buffers, std::size_t processes);

struct node_member;

/// A process with a pool and 64 buffers, numbered from 0. It sleeps between calls.
class neighbour {
public:
    neighbour(const shared_limit& limit, settings chosen);
    ~neighbour();

    /// Acquires and releases. Returns the pin's serial number, or 0 if it was refused.
    std::int64_t use(std::int64_t buffer) const;
    /// Uses the first `count` buffers, and returns how many were refused.
    std::int64_t use_first(std::int64_t count) const;
    /// Holds them instead.
    std::int64_t hold_first(std::int64_t count) const;
    /// How long an acquire took, and whether it succeeded.
    std::pair<std::chrono::nanoseconds, bool> time_use(std::int64_t buffer) const;
    [[nodiscard]] std::int64_t entries() const;

    /// Begins to use random buffers, holding two at a time. finish() gives the refusals.
    void start_competing(std::int64_t acquires) const;

    remote<node_member>& process() const noexcept { return *process_; }

private:
    std::unique_ptr<remote<node_member>> process_;
};

/// Processes under one limit, with a ledger of their own.
class neighbourhood {
public:
    neighbourhood(limit_maker make_limit, std::size_t buffers, std::size_t processes,
                  settings chosen = {});

    const neighbour& operator[](std::size_t index) const { return members_.at(index); }
    const neighbour& add();
    [[nodiscard]] const std::filesystem::path& directory() const noexcept {
        return directory_.path();
    }

    /// Lets all compete at once, and returns the refusals.
    std::int64_t compete(std::int64_t acquires_each) const;

private:
    temporary_folder directory_;
    settings chosen_;
    std::unique_ptr<shared_limit> limit_;
    std::deque<neighbour> members_;
};

struct node_member {
    node_member(std::unique_ptr<registrar> real, const settings& chosen) : rig{chosen} {
        rig.pins.real = std::move(real);
    }

    [[nodiscard]] std::span<std::byte> buffer(std::int64_t number) const {
        return memory.pages().subspan(static_cast<std::size_t>(number) * buffer_size, buffer_size);
    }

    mapping memory{64 * buffer_size};
    pool_rig rig;
    std::vector<lease> held;
};

} // namespace moor::test
