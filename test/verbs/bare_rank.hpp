// Ranks that use the verbs transport directly, with no protocol above it, all in one process.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <moor/transport.hpp>

namespace moor::test {

using settings = std::map<std::string, std::string>;

class bare_rank final : private transport_events {
public:
    bare_rank(job_shape shape, const settings& chosen);
    ~bare_rank() override;

    [[nodiscard]] std::uint32_t number() const noexcept { return shape_.self.rank; }
    [[nodiscard]] context& owner() noexcept { return context_; }

    /// Runs `action(transport&)` with the strand locked.
    template <class Action>
    auto locked(Action action) {
        const std::lock_guard lock{serial_};
        return action(*transport_);
    }

    channel& to(const bare_rank& peer);
    /// Queues `count` messages, which carry their sequence number in every byte and in the label.
    /// Each is as long as `length` or as one message can be.
    void post(const bare_rank& peer, std::size_t count, std::size_t length = 8);
    /// Sends what is queued and fits.
    void flush();
    /// Also receives, and checks what arrives.
    void poll();

    [[nodiscard]] std::size_t sent_to(const bare_rank& peer) { return peers_[peer.number()].sent; }
    /// Messages that came intact and in order.
    [[nodiscard]] std::size_t received_from(std::uint32_t peer) { return peers_[peer].received; }
    [[nodiscard]] std::map<std::uint32_t, std::string> losses();
    /// Its connections by manager, as the stats line has them.
    [[nodiscard]] std::map<std::string, std::size_t> connections();
    [[nodiscard]] std::vector<std::string> warnings();

    // What peers are told. A test may spoil it.
    bytes address;
    token admission = token::random();

    std::atomic<unsigned> polls_asked{0};
    std::atomic<unsigned> operations_done{0};

private:
    struct traffic {
        channel* way = nullptr;
        std::deque<std::size_t> queued; ///< Lengths.
        std::size_t sent = 0;
        std::size_t received = 0;
    };

    void finished(rma_operation& operation, status outcome) noexcept override;
    void lost(channel& broken, const std::string& reason) noexcept override;
    void needs_polling() noexcept override { ++polls_asked; }

    job_shape shape_;
    std::map<std::uint32_t, traffic> peers_;
    std::map<std::uint32_t, std::string> losses_;
    std::vector<std::string> warnings_;
    context context_;
    strand serial_;
    std::unique_ptr<transport> transport_;
};

/// Waits, calling `done`, until it holds. Returns false after a generous deadline.
bool eventually(const std::function<bool()>& done);

class bare_job {
public:
    /// `own` overrules `common` for some ranks.
    bare_job(std::uint32_t size, const settings& common,
             const std::map<std::uint32_t, settings>& own = {});

    bare_rank& operator[](std::uint32_t index) { return *ranks_.at(index); }
    /// Destroys a rank, which takes no leave unless the test has closed it.
    void remove(std::uint32_t index) { ranks_.at(index).reset(); }

    /// Polls every rank until `done`.
    bool run_until(const std::function<bool()>& done);
    /// Each rank sends to each other, all starting at once. Returns whether everything arrived.
    bool all_to_all(std::size_t count, std::size_t length = 8);

private:
    std::vector<std::unique_ptr<bare_rank>> ranks_;
};

} // namespace moor::test
