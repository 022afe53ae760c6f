#include "test/verbs/bare_rank.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include <moor/statistics.hpp>

#include "test/support/stats.hpp"

namespace moor::test {
namespace {

std::vector<setting> as_list(const settings& chosen) {
    std::vector<setting> list;
    for (const auto& [name, value] : chosen) list.push_back({name, value});
    return list;
}

} // namespace

bare_rank::bare_rank(job_shape shape, const settings& chosen)
    : shape_{shape},
      context_{
          {as_list(chosen), [this](const help_message& said) { warnings_.push_back(said.text); }}},
      serial_{context_.service()} {
    const std::lock_guard lock{serial_};
    transport_ = context_.select_first<transport>(
        transport_resources{serial_, *this, shape, admission}, "verbs");
    address = transport_->address();
}

bare_rank::~bare_rank() {
    const std::lock_guard lock{serial_};
    transport_.reset();
}

channel& bare_rank::to(const bare_rank& peer) {
    const std::lock_guard lock{serial_};
    channel*& way = peers_[peer.number()].way;
    if (way == nullptr) way = &transport_->reach({peer.shape_.self, peer.admission, peer.address});
    return *way;
}

void bare_rank::post(const bare_rank& peer, std::size_t count, std::size_t length) {
    to(peer);
    std::deque<std::size_t>& queued = peers_[peer.number()].queued;
    queued.insert(queued.end(), count, length);
}

void bare_rank::flush() {
    const std::lock_guard lock{serial_};
    for (auto& [number, peer] : peers_) {
        for (; !peer.queued.empty(); peer.queued.pop_front(), ++peer.sent) {
            const std::span<std::byte> room = peer.way->reserve(peer.queued.front());
            if (room.data() == nullptr) break;
            std::ranges::fill(room, static_cast<std::byte>(peer.sent));
            peer.way->commit(static_cast<message_label>(peer.sent), room.size());
        }
    }
}

void bare_rank::poll() {
    flush();
    const std::lock_guard lock{serial_};
    for (arrival next; transport_->poll(next); transport_->release()) {
        std::size_t& received = peers_[next.from->peer().rank].received;
        const auto is_right = [&](std::byte each) {
            return each == static_cast<std::byte>(received);
        };
        if (next.label != static_cast<message_label>(received) ||
            !std::ranges::all_of(next.data, is_right)) {
            throw error{status::failure, "a message is damaged or out of order"};
        }
        ++received;
    }
}

std::map<std::uint32_t, std::string> bare_rank::losses() {
    const std::lock_guard lock{serial_};
    return losses_;
}

std::vector<std::string> bare_rank::warnings() {
    const std::lock_guard lock{serial_};
    return warnings_;
}

std::map<std::string, std::size_t> bare_rank::connections() {
    return parse_stats(context_.stats().line(0)).at(0).cpc;
}

void bare_rank::finished(rma_operation& /*operation*/, status outcome) noexcept {
    if (outcome == status::success) ++operations_done;
}

void bare_rank::lost(channel& broken, const std::string& reason) noexcept {
    const auto [place, is_first] = losses_.try_emplace(broken.peer().rank, reason);
    if (!is_first) place->second = "reported twice";
}

bool eventually(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes{3};
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::yield();
    }
    return true;
}

bare_job::bare_job(std::uint32_t size, const settings& common,
                   const std::map<std::uint32_t, settings>& own) {
    for (std::uint32_t index = 0; index < size; ++index) {
        settings chosen = own.contains(index) ? own.at(index) : settings{};
        chosen.insert(common.begin(), common.end());
        ranks_.push_back(std::make_unique<bare_rank>(job_shape{{0, index}, size, size}, chosen));
    }
}

bool bare_job::run_until(const std::function<bool()>& done) {
    return eventually([&] {
        for (const auto& each : ranks_) {
            if (each) each->poll();
        }
        return done();
    });
}

bool bare_job::all_to_all(std::size_t count, std::size_t length) {
    std::map<std::pair<bare_rank*, std::uint32_t>, std::size_t> expected;
    for (const auto& from : ranks_) {
        for (const auto& to : ranks_) {
            if (!from || !to || from == to) continue;
            from->post(*to, count, length);
            expected[{to.get(), from->number()}] = to->received_from(from->number()) + count;
        }
    }
    const auto any_lost = [&] {
        return std::ranges::any_of(ranks_,
                                   [](auto& each) { return each && !each->losses().empty(); });
    };
    run_until([&] {
        std::erase_if(expected, [](const auto& each) {
            return each.first.first->received_from(each.first.second) == each.second;
        });
        return expected.empty() || any_lost();
    });
    return expected.empty();
}

} // namespace moor::test
