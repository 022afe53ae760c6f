#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <random>

#include <moor/transport.hpp>

#include "tools/conformance/suite.hpp"

namespace moor::tools::conformance {

/// One of a job's ranks, all of which live in this process. It checks each message that arrives.
class rank final : private transport_events {
public:
    static constexpr std::uint32_t job_size = 3;
    static constexpr std::size_t longest_message = 128_KiB;

    struct partner {
        channel* way = nullptr;
        std::size_t sent = 0;
        std::size_t received = 0;
        std::optional<std::string> loss{};
    };

    rank(const subject& tested, std::uint32_t number)
        : owner{tested.options}, serial{owner.service()}, name_{1, number} {
        const std::lock_guard lock{serial};
        carrier_ = tested.make<transport>(
            owner, transport_resources{serial, *this, {name_, job_size, job_size}, admission_});
        address_ = carrier_->address();
    }
    ~rank() override {
        const std::lock_guard lock{serial};
        carrier_.reset();
    }

    void reach(const rank& peer) { reach(peer, peer.admission_); }
    void reach(const rank& peer, const token& admission) {
        const std::lock_guard lock{serial};
        note(carrier_->reach({peer.name_, admission, peer.address_}));
    }

    /// Calls `action` with the channel to a rank that has been reached or heard from.
    template <class Action>
    auto on_channel(std::uint32_t to, Action action) {
        const std::lock_guard lock{serial};
        return action(*partners_.at(to).way);
    }

    /// Returns the length of the message, unless there is no room.
    std::optional<std::size_t> send(std::uint32_t to, std::size_t wanted) {
        return on_channel(to, [&](channel& way) -> std::optional<std::size_t> {
            std::size_t& sent = partners_.at(to).sent;
            const std::span<std::byte> room =
                sent % 2 == 0 ? way.reserve(wanted) : way.reserve_like(wanted, sent);
            if (room.data() == nullptr) return std::nullopt;
            require(room.size() <= wanted, "reserve() offered more than was wanted");
            require(room.size() >= std::min(wanted, channel::min_fragment),
                    "reserve() offered less than min_fragment");
            const std::size_t length = sent % 3 == 2 ? room.size() / 2 : room.size();
            std::ranges::copy(content(sent, length), room.begin());
            way.commit(label(sent++, length), length);
            return length;
        });
    }

    void poll() {
        const std::lock_guard lock{serial};
        for (arrival next; carrier_->poll(next); carrier_->release()) {
            partner& from = note(*next.from);
            require(!from.loss, "a message came after its channel was reported lost");
            require(next.label == label(from.received, next.data.size()),
                    "a message is missing, out of order, or has the wrong label or length");
            require(std::ranges::equal(next.data, content(from.received, next.data.size())),
                    "a message is damaged");
            ++from.received;
        }
    }

    bool close() {
        const std::lock_guard lock{serial};
        return carrier_->close();
    }

    partner dealings_with(std::uint32_t peer) {
        const std::lock_guard lock{serial};
        return partners_.at(peer);
    }

    context owner;
    strand serial;
    std::atomic<unsigned> calls_to_poll{0};
    std::atomic<unsigned> operations_finished{0};

private:
    static message_label label(std::size_t number, std::size_t length) noexcept {
        return static_cast<message_label>(number * 40503 + length);
    }
    static byte_view content(std::size_t number, std::size_t length) {
        constexpr std::size_t shifts = 251;
        static const std::vector<std::uint32_t> noise = [] {
            std::vector<std::uint32_t> words((longest_message + shifts) / 4 + 1);
            std::ranges::generate(words, std::minstd_rand{});
            return words;
        }();
        require(length <= longest_message, "a message has grown");
        return std::as_bytes(std::span{noise}).subspan(number % shifts, length);
    }

    partner& note(channel& way) {
        require(way.peer().job == name_.job && way.peer().rank < job_size,
                "a channel names a peer that is not in the job");
        partner& known = partners_.at(way.peer().rank);
        require(known.way == nullptr || known.way == &way, "one peer has two channels");
        known.way = &way;
        return known;
    }

    void finished(rma_operation& /*operation*/, status outcome) noexcept override {
        require(outcome == status::success, "an RDMA operation failed");
        ++operations_finished;
    }
    void lost(channel& broken, const std::string& reason) noexcept override {
        partner& gone = note(broken);
        require(!gone.loss, "a channel was reported lost twice");
        gone.loss = reason;
    }
    void needs_polling() noexcept override { ++calls_to_poll; }

    process_name name_;
    token admission_ = token::random();
    std::array<partner, job_size> partners_{};
    std::unique_ptr<transport> carrier_;
    bytes address_;
};

/// A whole job, in which each rank sends messages of many lengths to each other one.
void check_delivery(const subject& tested);

} // namespace moor::tools::conformance
