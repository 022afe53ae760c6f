#include "test/messaging/local_job.hpp"

#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>

#include <moor/rte_host.hpp>

namespace moor::test {

bytes pattern(std::size_t length, std::uint64_t seed) {
    bytes made(length);
    std::uint64_t state = seed * 2 + 1;
    for (std::byte& each : made) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        each = static_cast<std::byte>(state >> 56U);
    }
    return made;
}

rank::rank(job_shape shape, std::map<process_name, bytes>& cards, std::vector<setting> settings)
    : context_{{.settings = std::move(settings)}},
      link_{context_, *this,
            host_rte_resources{shape,
                               [&cards, shape](byte_view card) {
                                   cards[shape.self] = {card.begin(), card.end()};
                               },
                               [&cards](process_name peer) { return cards.at(peer); }}} {}

void rank::post(std::uint32_t other, bytes data, message_tag tag) {
    parcel& added = *outbox_.emplace_back(std::make_unique<parcel>(parcel{std::move(data), {}}));
    // Split, so that head and body both get their share of the edge cases.
    const byte_view whole = added.data;
    const std::size_t head = std::min<std::size_t>(whole.size(), tag);
    if (link_.send(to(other), tag, whole.first(head), whole.subspan(head), added.sent)) {
        outbox_.pop_back();
    }
}

void rank::receive(endpoint& from, message_tag tag, byte_view message) noexcept {
    ++received;
    if (keeps_letters) inbox.push_back({from.name().rank, tag, {message.begin(), message.end()}});
}

void rank::lost(endpoint& peer, const std::string& reason) noexcept {
    losses[peer.name().rank] = reason;
}

local_job::local_job(std::uint32_t size, const std::vector<setting>& settings) {
    for (std::uint32_t index = 0; index < size; ++index) {
        ranks_.push_back(
            std::make_unique<rank>(job_shape{{0, index}, size, size}, cards_, settings));
    }
}

local_job::~local_job() {
    for (std::uint32_t index = 0; index < ranks_.size(); ++index) close(index);
}

void local_job::close(std::uint32_t index) {
    std::atomic<bool> closed = false;
    const std::jthread closer{[&closed, leaving = std::move(ranks_.at(index))]() mutable {
        leaving.reset();
        closed = true;
    }};
    run_until([&] { return closed.load(); });
}

bool local_job::run_until(const std::function<bool()>& done, std::vector<std::uint32_t> polled) {
    if (polled.empty()) {
        polled.resize(ranks_.size());
        std::iota(polled.begin(), polled.end(), 0U);
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes{1};
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        unsigned events = 0;
        for (const std::uint32_t index : polled) {
            if (ranks_[index]) events += ranks_[index]->link().progress();
        }
        if (events == 0) std::this_thread::yield();
    }
    return true;
}

status local_job::await(waiter& operation, std::vector<std::uint32_t> polled) {
    run_until([&] { return operation.outcome.has_value(); }, std::move(polled));
    return std::exchange(operation.outcome, std::nullopt).value_or(status::failure);
}

} // namespace moor::test
