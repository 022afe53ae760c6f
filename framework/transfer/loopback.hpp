#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include <moor/transport.hpp>

namespace moor {

/// Carries a rank's messages to itself, whichever transports it has.
class loopback final : public transport, private channel {
public:
    /// Joins `polled` with its first message, which most ranks never send.
    loopback(process_name self, std::vector<transport*>& polled) : channel{self}, polled_{polled} {
        polled.reserve(polled.size() + 1);
    }

    [[nodiscard]] bytes address() const override { return {}; }
    channel& reach(const peer_address& /*self*/) override { return *this; }

    bool poll(arrival& next) noexcept override {
        if (received_ == sent_) return false;
        const slot& oldest = slots_[received_ % slots_.size()];
        next = {this, oldest.label, std::span{oldest.data}.first(oldest.length)};
        return true;
    }
    void release() noexcept override { ++received_; }
    bool close() noexcept override { return true; }

private:
    struct slot {
        message_label label;
        std::size_t length;
        std::array<std::byte, 8_KiB> data;
    };

    std::span<std::byte> reserve(std::size_t wanted) noexcept override {
        if (sent_ - received_ == slots_.size()) return {};
        auto& room = slots_[sent_ % slots_.size()].data;
        return std::span{room}.first(std::min(wanted, room.size()));
    }
    void commit(message_label label, std::size_t length) noexcept override {
        if (sent_ == 0) polled_.push_back(this);
        slot& filled = slots_[sent_++ % slots_.size()];
        filled.label = label;
        filled.length = length;
    }
    void wake() noexcept override {}
    void hold_back(bool /*held*/) noexcept override {}
    void break_off() noexcept override {}

    std::vector<transport*>& polled_;
    std::array<slot, 4> slots_; ///< Left untouched, so that it costs no memory until it is used.
    std::size_t sent_ = 0;
    std::size_t received_ = 0;
};

} // namespace moor
