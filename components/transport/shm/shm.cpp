// transport/shm: lock-free rings between the processes of one node.
#include <algorithm>
#include <map>

#include <moor/transport.hpp>

#include "components/transport/shm/doorkeeper.hpp"
#include "components/transport/shm/neighbour.hpp"
#include "components/transport/shm/node_identity.hpp"

namespace moor::shm {
namespace {

/// Large rings absorb bursts, but a node has one for each pair of ranks that talk.
std::size_t ring_bytes_for(size_limit setting, std::uint32_t ranks_on_node) {
    const std::size_t automatic = std::clamp(1_MiB / std::max(ranks_on_node, 1U), 8_KiB, 32_KiB);
    return std::clamp(setting.bytes.value_or(automatic), segment::min_ring_bytes,
                      segment::max_ring_bytes);
}

class shm_transport final : public transport, private neighbourhood {
public:
    static constexpr int priority = 100;
    static constexpr std::string_view summary = "Shared memory between the ranks of one node";

    struct params {
        size_limit ring_size;

        void bind(binder& bind) {
            bind("ring_size", ring_size,
                 "Bytes of the ring to each neighbour, from 4k to 128k; auto makes them smaller "
                 "on a node with many ranks");
        }
    };

    shm_transport(context& owner, const params& settings, const resources& given)
        : given_{given},
          segment_{owner.machine(), ring_bytes_for(settings.ring_size, given.job.ranks_on_node)},
          door_{given_, owner.help(), *this} {}

    [[nodiscard]] bytes address() const override {
        return byte_writer{}.put_text(node_).put(door_.name()).written();
    }

    channel& reach(const peer_address& peer) override {
        byte_reader published{peer.address};
        if (published.take_text() != node_) {
            throw error{status::unreachable, "the two ranks are not on the same node"};
        }
        neighbour& found = neighbour_called(peer.name);
        found.address = {published.take<socket_name>(), peer.admission};
        return found;
    }

    bool poll(arrival& next) noexcept override {
        return ended_.empty() ? poll_rings(next) : poll_after_ends(next);
    }

    std::size_t poll_more(std::span<arrival> more) noexcept override {
        return delivering_->incoming->ring.peek_more(more);
    }

    void release() noexcept override { delivering_->incoming->ring.pop(); }

    /// What was committed stays readable after this process has gone.
    bool close() noexcept override {
        if (!std::exchange(closed_, true)) door_.say_goodbye();
        return true;
    }

private:
    /// After this many finds, the last sender goes to the back of the queue.
    static constexpr unsigned longest_burst = 16;

    // The rare cases have functions of their own, which spares an idle poll its stack frame.
    bool poll_rings(arrival& next) noexcept {
        for (neighbour* const sender : senders_) {
            if (sender->has_news()) return take_from(*sender, next);
        }
        if (last_addressed != nullptr) std::exchange(last_addressed, nullptr)->prepare_to_send();
        return false;
    }

    [[gnu::noinline]] bool poll_after_ends(arrival& next) noexcept {
        report_ended();
        return poll_rings(next);
    }

    bool take_from(neighbour& sender, arrival& next) noexcept {
        next.from = delivering_ = &sender;
        const ring_reader::result found = sender.incoming->ring.peek(next.label, next.data);
        if (found != ring_reader::result::message || ++burst_ == longest_burst) [[unlikely]] {
            return end_turn(sender, found);
        }
        return true;
    }

    [[gnu::noinline]] bool end_turn(neighbour& sender, ring_reader::result found) noexcept {
        burst_ = 0;
        std::rotate(senders_.begin(), std::ranges::find(senders_, &sender) + 1, senders_.end());
        if (found == ring_reader::result::damaged) end(sender, "its shared memory is damaged");
        return found == ring_reader::result::message;
    }

    neighbour& neighbour_called(process_name name) override {
        ended_.reserve(neighbours_.size() + 1);
        neighbourhood& node = *this;
        return neighbours_.try_emplace(name, name, node, segment_).first->second;
    }

    void receive_from(neighbour& sender, const file_descriptor& file,
                      const segment_layout& layout) override {
        if (sender.incoming) return;
        sender.incoming.emplace(file, layout);
        senders_.push_back(&sender);
    }

    bool introduce(neighbour& to, const segment_layout& layout) override {
        return door_.introduce(to, layout, segment_.descriptor());
    }

    void reclaim_chunks() noexcept override {
        for (auto& [name, each] : neighbours_) each.reclaim_chunks();
    }

    void end(neighbour& gone, const char* reason) noexcept override {
        if (gone.end_reason) return;
        gone.end_reason = reason;
        gone.stop_sending();
        ended_.push_back(&gone);
    }

    void report_ended() noexcept {
        door_.catch_up(); // One may have left its last messages in a ring that we have yet to map.
        if (door_.is_stalled()) return;
        std::erase_if(ended_, [&](neighbour* gone) {
            if (gone->has_last_words()) return false;
            std::erase(senders_, gone);
            gone->incoming.reset();
            door_.disconnect(*gone);
            given_.events.lost(*gone, gone->said_goodbye ? std::string{} : *gone->end_reason);
            return true;
        });
    }

    std::vector<neighbour*> senders_; ///< Those with a ring to us.
    unsigned burst_ = 0;
    neighbour* delivering_ = nullptr;
    std::vector<neighbour*> ended_; ///< Has capacity for all.

    transport_resources given_;
    std::string node_ = node_identity();
    segment segment_;
    std::map<process_name, neighbour> neighbours_;
    doorkeeper door_;
    bool closed_ = false;
};

} // namespace
} // namespace moor::shm

MOOR_COMPONENT(transport, shm, moor::shm::shm_transport);
