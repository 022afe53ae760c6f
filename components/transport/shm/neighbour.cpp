#include "components/transport/shm/neighbour.hpp"

#include <algorithm>

namespace moor::shm {

namespace {

/// Longer messages gain more from a chunk's alignment than its bookkeeping costs.
constexpr std::size_t best_in_ring = 4_KiB;

} // namespace

std::span<std::byte> neighbour::reserve(std::size_t wanted) noexcept {
    return reserve_like(wanted, 0);
}

std::span<std::byte> neighbour::reserve_like(std::size_t wanted, std::uintptr_t like) noexcept {
    if (!outgoing_ && !open()) [[unlikely]] {
        return {};
    }
    if (wanted <= std::min(best_in_ring, outgoing_->max_payload())) return reserve_in_ring(wanted);
    return reserve_long(wanted, static_cast<std::uint32_t>(like % line_bytes));
}

std::span<std::byte> neighbour::reserve_in_ring(std::size_t length) noexcept {
    reserved_chunk_.reset();
    std::byte* const room = outgoing_->reserve(length);
    return {room, room == nullptr ? 0 : length};
}

std::span<std::byte> neighbour::reserve_long(std::size_t wanted, std::uint32_t offset) noexcept {
    reclaim_chunks();
    const std::size_t longest_in_ring = outgoing_->max_payload();
    if (loans_.full()) {
        return wanted <= longest_in_ring ? reserve_in_ring(wanted) : std::span<std::byte>{};
    }
    if (!segment_.free_chunk()) node_.reclaim_chunks();
    reserved_chunk_ = segment_.free_chunk();
    // Neighbours that are not receiving may hold every chunk for as long as they like.
    if (!reserved_chunk_) return reserve_in_ring(std::min(wanted, longest_in_ring));
    if (outgoing_->reserve(sizeof(chunk_reference)) == nullptr) return {};
    offset_in_chunk_ = offset;
    return {segment_.chunk_at(*reserved_chunk_) + offset,
            std::min(wanted, segment::longest_message)};
}

void neighbour::commit(message_label label, std::size_t length) noexcept {
    if (!reserved_chunk_) return outgoing_->commit(label, length);
    segment_.take_free_chunk();
    outgoing_->commit(label, chunk_reference{*reserved_chunk_ + offset_in_chunk_,
                                             static_cast<std::uint32_t>(length)});
    loans_.push_back({*reserved_chunk_, outgoing_->position()});
}

void neighbour::reclaim_chunks() noexcept {
    if (loans_.empty()) return;
    const std::uint64_t read = outgoing_->reader_position();
    for (; !loans_.empty() && loans_.front().until <= read; loans_.pop_front()) {
        segment_.give_back(loans_.front().chunk);
    }
}

void neighbour::stop_sending() noexcept {
    for (; !loans_.empty(); loans_.pop_front()) segment_.give_back(loans_.front().chunk);
    outgoing_.reset();
    if (ring_) segment::discard(*ring_);
    ring_.reset();
}

bool neighbour::has_last_words() noexcept {
    arrival unread;
    return !broken_off_ && incoming &&
           incoming->ring.peek(unread.label, unread.data) == ring_reader::result::message;
}

void neighbour::wake() noexcept {
    // If the socket is full, it is full of earlier calls.
    if (socket != nullptr) static_cast<void>(socket->send({notice::kind::wake}));
}

bool neighbour::open() noexcept {
    if (end_reason) return false;
    try {
        if (!ring_) ring_ = segment_.add_ring();
        loans_.set_capacity(max_lent_chunks);
        if (!node_.introduce(*this, ring_->layout)) return false;
        outgoing_.emplace(ring_->memory.pages());
        return true;
    } catch (const std::exception& failure) {
        node_.end(*this, failure.what());
        return false;
    }
}

} // namespace moor::shm
