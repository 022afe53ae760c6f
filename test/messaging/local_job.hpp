// A job whose ranks all live in the test's process, over the transport that the environment picks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <moor/messenger.hpp>

namespace moor::test {

/// Bytes that differ by seed and by offset.
bytes pattern(std::size_t length, std::uint64_t seed);

struct waiter final : completion {
    void complete(status result) noexcept override { outcome = result; }
    std::optional<status> outcome;
};

struct letter {
    std::uint32_t from;
    message_tag tag;
    bytes data;
};

class rank final : private recipient {
public:
    rank(job_shape shape, std::map<process_name, bytes>& cards, std::vector<setting> settings);

    messenger& link() noexcept { return link_; }
    context& owner() noexcept { return context_; }
    endpoint& to(std::uint32_t other) { return link_.reach({0, other}); }

    /// Sends a copy, so that the caller need not wait.
    void post(std::uint32_t other, bytes data, message_tag tag = 0);

    std::vector<letter> inbox;
    std::size_t received = 0;
    bool keeps_letters = true;
    std::map<std::uint32_t, std::string> losses;

private:
    struct parcel {
        bytes data;
        waiter sent;
    };

    void receive(endpoint& from, message_tag tag, byte_view message) noexcept override;
    void lost(endpoint& peer, const std::string& reason) noexcept override;

    std::vector<std::unique_ptr<parcel>> outbox_;
    context context_;
    messenger link_;
};

class local_job {
public:
    explicit local_job(std::uint32_t size, const std::vector<setting>& settings = {});
    local_job(const local_job&) = delete;
    local_job& operator=(const local_job&) = delete;
    ~local_job();

    rank& operator[](std::uint32_t index) { return *ranks_.at(index); }
    bytes& card_of(std::uint32_t index) { return cards_.at({0, index}); }

    /// Closes one rank while the others go on polling.
    void close(std::uint32_t index);

    /// Polls the given ranks, or all, until `done`. Returns false after a generous deadline.
    bool run_until(const std::function<bool()>& done, std::vector<std::uint32_t> polled = {});
    /// The outcome of an operation, or status::failure if it never ends.
    status await(waiter& operation, std::vector<std::uint32_t> polled = {});

private:
    std::map<process_name, bytes> cards_;
    std::vector<std::unique_ptr<rank>> ranks_;
};

inline remote_address place_in(const messenger::exposure& exposed, const void* memory,
                               std::ptrdiff_t offset = 0) {
    return {reinterpret_cast<std::uintptr_t>(memory) + static_cast<std::uintptr_t>(offset),
            exposed.key()};
}

} // namespace moor::test
