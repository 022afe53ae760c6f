#pragma once

#include <optional>
#include <string>
#include <vector>

#include <boost/circular_buffer.hpp>

#include <moor/transport.hpp>

#include "components/transport/shm/local_socket.hpp"
#include "components/transport/shm/ring.hpp"
#include "components/transport/shm/segment.hpp"

namespace moor::shm {

class neighbour;

/// What the channels and the doorkeeper need of their transport.
class neighbourhood {
public:
    virtual ~neighbourhood() = default;

    virtual neighbour& neighbour_called(process_name name) = 0;
    /// Begins to read the ring that a neighbour has handed over.
    virtual void receive_from(neighbour& sender, const file_descriptor& file,
                              const segment_layout& layout) = 0;
    /// Hands the neighbour its ring. Returns false if that has to be tried again.
    virtual bool introduce(neighbour& to, const segment_layout& layout) = 0;
    /// Takes back the chunks that any neighbour has read.
    virtual void reclaim_chunks() noexcept = 0;
    virtual void end(neighbour& gone, const char* reason) noexcept = 0;

    /// Who was last sent a message, unless a poll has found nothing since.
    neighbour* last_addressed = nullptr;
};

/// The channel to one process of this node: a ring each way, each made by its writer.
class neighbour final : public channel {
public:
    struct listener {
        socket_name name;
        token admission;
    };

    struct inbox {
        inbox(const file_descriptor& file, const segment_layout& layout)
            : view{file, layout}, ring{view.ring.pages(), view.chunks.pages()} {}
        segment_view view;
        ring_reader ring;
    };

    neighbour(process_name peer, neighbourhood& node, segment& own) noexcept
        : channel{peer}, node_{node}, segment_{own} {}

    std::span<std::byte> reserve(std::size_t wanted) noexcept override;
    std::span<std::byte> reserve_like(std::size_t wanted, std::uintptr_t like) noexcept override;
    void commit(message_label label, std::size_t length) noexcept override;
    bool try_send(message_label label, byte_view head, byte_view body) noexcept override;
    void wake() noexcept override;
    void hold_back(bool held) noexcept override { held_back_ = held; }
    void break_off() noexcept override {
        node_.end(*this, "the connection was given up");
        broken_off_ = true;
    }

    /// Whether its ring has a record that is to be read now.
    [[nodiscard]] bool has_news() const noexcept {
        return !incoming->ring.is_empty() && !held_back_;
    }
    /// Whether it has left messages that still matter.
    [[nodiscard]] bool has_last_words() noexcept;

    /// Uses an idle moment to make the next message to it faster.
    void prepare_to_send() noexcept;
    void reclaim_chunks() noexcept;
    /// Sends nothing more, and takes back the chunks of a neighbour who will never read them.
    void stop_sending() noexcept;

    std::optional<listener> address;      ///< Unknown if it called us and was never looked up.
    const local_socket* socket = nullptr; ///< Whichever side called.
    std::optional<inbox> incoming;
    bool said_goodbye = false;
    bool disconnected = false;
    std::optional<std::string> end_reason; ///< Reported once its ring is empty.

private:
    /// Enough to keep both sides copying, while one slow reader cannot take them all.
    static constexpr std::size_t max_lent_chunks = 8;

    struct loan {
        std::uint32_t chunk;
        std::uint64_t until; ///< The ring position after its last record.
        std::uint32_t filled;
    };

    bool open() noexcept;
    [[nodiscard]] bool is_streaming() const noexcept { return node_.last_addressed == this; }
    std::span<std::byte> reserve_in_ring(std::size_t length) noexcept;
    std::span<std::byte> reserve_in_chunk(std::uint32_t chunk, std::uint32_t offset,
                                          std::size_t length) noexcept;
    bool try_send_anywhere(message_label label, byte_view head, byte_view body) noexcept;
    void note_sent() noexcept;
    void commit_in_chunk(message_label label, std::size_t length) noexcept;

    bool held_back_ = false;
    bool broken_off_ = false;
    std::optional<ring_writer> outgoing_;
    std::optional<std::uint32_t> reserved_chunk_;
    std::uint32_t offset_in_chunk_ = 0;
    neighbourhood& node_;
    segment& segment_;
    std::optional<segment::ring> ring_;
    boost::circular_buffer<loan> loans_;
};

} // namespace moor::shm
