// A queue of records from one process to another, in memory that both map.
//
// A record begins on a cache line with a header that names the ring's current lap. The reader
// spins on that header alone, so a small message costs one cache line and no shared index.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <moor/transport.hpp>

namespace moor::shm {

constexpr std::size_t line_bytes = 64;

struct record_header {
    /// The record sends the reader back to the ring's start.
    static constexpr std::uint16_t wraps = 0xffff;
    /// The record holds a chunk_reference, and the message is in that chunk.
    static constexpr std::uint16_t in_chunk = 0xfffe;

    std::uint32_t lap;
    message_label label;
    std::uint16_t length; ///< Of the payload, or one of the above.
};

struct chunk_reference {
    std::uint32_t offset;
    std::uint32_t length;
};

/// A place in the ring, as each side keeps it.
class ring_cursor {
public:
    /// Lines passed since the ring was made.
    [[nodiscard]] std::uint64_t position() const noexcept { return position_; }

protected:
    /// The reader's position gets two lines to itself, as processors fetch them in pairs.
    static constexpr std::size_t control_bytes = 2 * line_bytes;

    explicit ring_cursor(std::span<std::byte> memory) noexcept
        : memory_{memory.data()}, lines_{(memory.size() - control_bytes) / line_bytes} {}

    static constexpr std::size_t lines_for(std::size_t payload) noexcept {
        return (sizeof(record_header) + payload + line_bytes - 1) / line_bytes;
    }

    [[nodiscard]] std::atomic_ref<std::uint64_t> consumed() const noexcept {
        return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(memory_)};
    }
    [[nodiscard]] std::atomic_ref<std::uint64_t> header(std::size_t line) const noexcept {
        return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(start_of(line))};
    }
    [[nodiscard]] std::byte* payload() const noexcept {
        return start_of(line_) + sizeof(record_header);
    }
    [[nodiscard]] std::size_t lines_to_end() const noexcept { return lines_ - line_; }

    void advance(std::size_t count) noexcept {
        position_ += count;
        line_ += count;
        if (line_ == lines_) {
            line_ = 0;
            ++lap_;
        }
    }

    std::byte* memory_;
    std::size_t lines_;
    std::size_t line_ = 0;
    std::uint64_t position_ = 0;
    std::uint32_t lap_ = 1; ///< Fresh memory holds lap 0.

private:
    [[nodiscard]] std::byte* start_of(std::size_t line) const noexcept {
        return memory_ + control_bytes + line * line_bytes;
    }
};

class ring_writer : public ring_cursor {
public:
    explicit ring_writer(std::span<std::byte> memory)
        : ring_cursor{memory}, holds_payload_(lines_), limit_{lines_} {}

    /// The longest payload: short enough that writing and reading overlap.
    [[nodiscard]] std::size_t max_payload() const noexcept { return lines_ * line_bytes / 4; }

    /// Where the next record's payload goes, or null if the ring is too full.
    std::byte* reserve(std::size_t length) noexcept {
        const std::size_t needed = lines_for(length);
        if (needed > lines_to_end()) [[unlikely]] {
            if (!has_room(lines_to_end())) return nullptr;
            publish({lap_, 0, record_header::wraps}, lines_to_end());
        }
        return has_room(needed) ? payload() : nullptr;
    }

    void commit(message_label label, std::size_t length) noexcept {
        const std::size_t used = lines_for(length);
        if (used > 1) std::memset(&holds_payload_[line_ + 1], 1, used - 1);
        publish({lap_, label, static_cast<std::uint16_t>(length)}, used);
    }

    /// Follows reserve(sizeof reference).
    void commit(message_label label, chunk_reference reference) noexcept {
        std::memcpy(payload(), &reference, sizeof reference);
        publish({lap_, label, record_header::in_chunk}, 1);
    }

    /// The position up to which the reader is done.
    [[nodiscard]] std::uint64_t reader_position() const noexcept {
        return consumed().load(std::memory_order_acquire);
    }

private:
    /// One line more than the record must be free, for publish() to clear.
    bool has_room(std::size_t count) noexcept {
        if (position_ + count < limit_) return true;
        limit_ = reader_position() + lines_;
        return position_ + count < limit_;
    }

    void publish(record_header record, std::size_t count) noexcept {
        const std::size_t first = line_;
        advance(count);
        if (holds_payload_[line_] != 0) { // Old payload could pass for the next header.
            holds_payload_[line_] = 0;
            header(line_).store(0, std::memory_order_relaxed);
        }
        header(first).store(std::bit_cast<std::uint64_t>(record), std::memory_order_release);
    }

    std::vector<std::uint8_t> holds_payload_;
    std::uint64_t limit_; ///< The writer's last knowledge of how far it may go.
};

class ring_reader : public ring_cursor {
public:
    enum class result { empty, message, damaged };

    ring_reader(std::span<std::byte> memory, byte_view chunks) noexcept
        : ring_cursor{memory}, chunks_{chunks} {}

    result peek(message_label& label, byte_view& message) noexcept {
        for (;;) {
            const auto record =
                std::bit_cast<record_header>(header(line_).load(std::memory_order_acquire));
            if (record.lap != lap_) return result::empty;
            label = record.label;
            if (record.length < record_header::in_chunk) [[likely]] {
                message = {payload(), record.length};
                peeked_lines_ = lines_for(record.length);
                return peeked_lines_ <= lines_to_end() ? result::message : result::damaged;
            }
            if (record.length == record_header::in_chunk) return peek_chunk(message);
            peeked_lines_ = lines_to_end();
            pop();
        }
    }

    /// Gives the record that peek() found back to the writer.
    void pop() noexcept {
        advance(peeked_lines_);
        consumed().store(position_, std::memory_order_release);
    }

private:
    result peek_chunk(byte_view& message) noexcept {
        chunk_reference chunk{};
        std::memcpy(&chunk, payload(), sizeof chunk);
        if (std::size_t{chunk.offset} + chunk.length > chunks_.size()) return result::damaged;
        message = chunks_.subspan(chunk.offset, chunk.length);
        peeked_lines_ = 1;
        return result::message;
    }

    byte_view chunks_;
    std::size_t peeked_lines_ = 0;
};

} // namespace moor::shm
