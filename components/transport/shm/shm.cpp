// transport/shm: lock-free rings between the processes of one node.
#include <algorithm>
#include <list>
#include <map>
#include <random>

#include <fmt/format.h>

#include <moor/transport.hpp>

#include "components/transport/shm/neighbour.hpp"
#include "components/transport/shm/node_identity.hpp"

namespace moor::shm {
namespace {

socket_name random_socket_name() {
    std::random_device entropy;
    return socket_name{std::uniform_int_distribution<std::uint64_t>{}(entropy)};
}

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
        : help_{owner.help()},
          given_{given},
          segment_{owner.machine(), ring_bytes_for(settings.ring_size, given.job.ranks_on_node)} {
        listening_ = given_.serial.watch(listener_.descriptor(), readiness::readable,
                                         [this] { accept_callers(); });
    }

    [[nodiscard]] bytes address() const override {
        return byte_writer{}.put_text(node_).put(name_).written();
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
        if (burst_ == longest_burst) turn_to_next_sender();
        for (std::size_t left = senders_.size(); left != 0; --left) {
            neighbour& sender = *senders_[turn_];
            const ring_reader::result found = sender.incoming->ring.peek(next.label, next.data);
            if (found == ring_reader::result::message) {
                next.from = delivering_ = &sender;
                ++burst_;
                return true;
            }
            if (found == ring_reader::result::damaged) end(sender, "its shared memory is damaged");
            turn_to_next_sender();
        }
        // Every ring is empty now, so those who have ended have nothing more to say.
        if (!ended_.empty()) report_ended();
        return false;
    }

    void release() noexcept override { delivering_->incoming->ring.pop(); }

    /// What was committed stays readable after this process has gone.
    bool close() noexcept override {
        if (std::exchange(closed_, true)) return true;
        read_all_lines();
        for (const line& each : lines_)
            static_cast<void>(each.socket.send({notice::kind::goodbye}));
        return true;
    }

private:
    /// Messages taken from one sender before the next gets a turn.
    static constexpr unsigned longest_burst = 16;

    struct line {
        local_socket socket;
        neighbour* to; ///< Null until the caller has shown the token.
        subscription watch{};
    };

    void turn_to_next_sender() noexcept {
        burst_ = 0;
        if (++turn_ >= senders_.size()) turn_ = 0;
    }

    neighbour& neighbour_called(process_name name) {
        ended_.reserve(neighbours_.size() + 1);
        neighbourhood& node = *this;
        return neighbours_.try_emplace(name, name, node, segment_).first->second;
    }

    bool introduce(neighbour& to, const segment_layout& layout) override {
        notice ring{notice::kind::ring, {}, given_.job.self, layout};
        if (to.address) ring.admission = to.address->admission;
        if (to.socket == nullptr) {
            std::optional<local_socket> connected = local_socket::connect(to.address.value().name);
            if (!connected) return false;
            to.socket = &add_line(std::move(*connected), &to).socket;
        }
        // If it is closed, the line's handler is about to find out why.
        return to.socket->send(ring, segment_.descriptor()) == local_socket::state::done;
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
        read_all_lines(); // One may have left its last messages in a ring that we have yet to map.
        std::erase_if(ended_, [&](neighbour* gone) {
            arrival unread;
            if (gone->incoming && gone->incoming->ring.peek(unread.label, unread.data) ==
                                      ring_reader::result::message) {
                return false;
            }
            std::erase(senders_, gone);
            gone->incoming.reset();
            gone->socket = nullptr;
            lines_.remove_if([&](const line& each) { return each.to == gone; });
            given_.events.lost(*gone, gone->said_goodbye ? std::string{} : *gone->end_reason);
            return true;
        });
        turn_ = 0;
    }

    void accept_callers() noexcept {
        try {
            while (std::optional<local_socket> caller = listener_.accept()) {
                read(add_line(std::move(*caller), nullptr));
            }
        } catch (const std::exception& failure) {
            // Closing the listener turns callers away with an error, where they would wait for
            // ever.
            listening_ = {};
            listener_.stop_listening();
            help_.show({"shm-accept", "",
                        fmt::format("rank {} can take no more neighbours: {}. If it has too many "
                                    "open files, raise ulimit -n",
                                    given_.job.self.rank, failure.what())});
        }
    }

    line& add_line(local_socket socket, neighbour* to) {
        line& added = lines_.emplace_back(line{std::move(socket), to});
        added.watch = given_.serial.watch(added.socket.descriptor(), readiness::readable,
                                          [this, &added] { read(added); });
        return added;
    }

    void read_all_lines() noexcept {
        if (listening_) accept_callers();
        for (auto next = lines_.begin(); next != lines_.end();) read(*next++);
    }

    void read(line& from) noexcept {
        while (from.watch) {
            notice heard;
            file_descriptor attached;
            const local_socket::state state = from.socket.receive(heard, attached);
            if (state == local_socket::state::again) return;
            try {
                const bool admitted =
                    from.to != nullptr || given_.admission.matches(heard.admission);
                if (state == local_socket::state::closed || !admitted) {
                    throw error{status::unreachable, "its process ended without closing moor"};
                }
                if (from.to == nullptr) from.to = &neighbour_called(heard.sender);
                heed(from, heard, attached);
            } catch (const std::exception& failure) {
                return hang_up(from, failure.what());
            }
        }
    }

    void heed(line& from, const notice& heard, const file_descriptor& attached) {
        neighbour& sender = *from.to;
        if (sender.socket == nullptr) sender.socket = &from.socket;
        if (heard.what == notice::kind::goodbye) sender.said_goodbye = true;
        if (heard.what == notice::kind::wake) given_.events.needs_polling();
        if (heard.what != notice::kind::ring || sender.incoming) return;
        if (!attached) {
            throw error{status::out_of_resource, "too many files are open; raise ulimit -n"};
        }
        sender.incoming.emplace(attached, heard.layout);
        senders_.push_back(&sender);
    }

    void hang_up(line& from, const char* reason) noexcept {
        from.watch = {};
        if (from.to != nullptr) return end(*from.to, reason);
        lines_.remove_if([&](const line& each) { return &each == &from; });
    }

    std::vector<neighbour*> senders_; ///< Those with a ring to us.
    std::size_t turn_ = 0;
    unsigned burst_ = 0;
    neighbour* delivering_ = nullptr;
    std::vector<neighbour*> ended_; ///< Has capacity for all.

    help_desk& help_;
    transport_resources given_;
    std::string node_ = node_identity();
    socket_name name_ = random_socket_name();
    segment segment_;
    std::map<process_name, neighbour> neighbours_;
    local_socket listener_ = local_socket::listen(name_);
    subscription listening_;
    std::list<line> lines_;
    bool closed_ = false;
};

} // namespace
} // namespace moor::shm

MOOR_COMPONENT(transport, shm, moor::shm::shm_transport);
