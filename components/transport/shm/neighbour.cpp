#include "components/transport/shm/neighbour.hpp"

#include <algorithm>

namespace moor::shm {

std::span<std::byte> neighbour::reserve(std::size_t wanted) noexcept {
    if (!outgoing_ && !open()) [[unlikely]] {
        return {};
    }
    return wanted <= longest_in_ring_ ? reserve_in_ring(wanted) : reserve_long(wanted);
}

std::span<std::byte> neighbour::reserve_in_ring(std::size_t length) noexcept {
    reserved_chunk_.reset();
    std::byte* const room = outgoing_->reserve(length);
    return {room, room == nullptr ? 0 : length};
}

std::span<std::byte> neighbour::reserve_long(std::size_t wanted) noexcept {
    reclaim_chunks();
    if (loans_.full()) return {};
    if (!segment_.free_chunk()) node_.reclaim_chunks();
    reserved_chunk_ = segment_.free_chunk();
    // Neighbours that are not receiving may hold every chunk for as long as they like.
    if (!reserved_chunk_) return reserve_in_ring(longest_in_ring_);
    if (outgoing_->reserve(sizeof(chunk_reference)) == nullptr) return {};
    return {segment_.chunk_at(*reserved_chunk_), std::min(wanted, segment::chunk_bytes)};
}

void neighbour::commit(message_label label, std::size_t length) noexcept {
    if (!reserved_chunk_) return outgoing_->commit(label, length);
    segment_.take_free_chunk();
    outgoing_->commit(label, chunk_reference{*reserved_chunk_, static_cast<std::uint32_t>(length)});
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
    ring_.reset();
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
        longest_in_ring_ = outgoing_.emplace(ring_->memory.pages()).max_payload();
        return true;
    } catch (const std::exception& failure) {
        node_.end(*this, failure.what());
        return false;
    }
}

} // namespace moor::shm
