// Messages that have left the completion queue, and that the protocol has yet to take.
#pragma once

#include <boost/circular_buffer.hpp>

#include <moor/transport.hpp>

namespace moor::verbs {

class shared_queues;
class verbs_channel;

struct letter {
    verbs_channel* from = nullptr;
    message_label label = 0;
    byte_view data;
    shared_queues* lender = nullptr; ///< Whose buffer holds the data; null once `copy` does.
    std::uint32_t buffer = 0;
    bytes copy{};
};

class inbox {
public:
    /// Makes room for a connection's credits, so that add() never allocates.
    void widen(std::size_t letters) {
        if (waiting_.capacity() < promised_ + letters) waiting_.set_capacity(promised_ + letters);
        promised_ += letters;
    }
    /// Leaves that room to the next connection.
    void narrow(std::size_t letters) noexcept { promised_ -= letters; }
    void add(letter arrived) noexcept { waiting_.push_back(std::move(arrived)); }

    [[nodiscard]] bool is_empty() const noexcept { return waiting_.empty(); }
    /// The oldest letter, which stays in place until release().
    arrival open() noexcept;
    void release() noexcept;

    /// Moves the waiting letters to ordinary memory and gives their buffers back. Their senders
    /// get no credits for this, which bounds that memory.
    void vacate_buffers();

private:
    boost::circular_buffer<letter> waiting_;
    std::size_t promised_ = 0;
    letter opened_;
};

} // namespace moor::verbs
