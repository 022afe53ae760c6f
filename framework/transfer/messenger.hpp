// Messages and remote memory access between ranks, over whichever transport reaches each peer.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>

#include <moor/transport.hpp>

namespace moor {

/// Chosen by the sender and shown to the receiver.
using message_tag = std::uint8_t;

/// A peer. It lives as long as its messenger.
class endpoint {
public:
    [[nodiscard]] process_name name() const noexcept { return name_; }

protected:
    explicit endpoint(process_name name) noexcept : name_{name} {}

    channel* clear_way_ = nullptr; ///< Set while nothing is queued ahead of a new message.

private:
    friend class messenger;
    process_name name_;
};

/// Hears that an operation has ended, inside progress(). It serves one operation at a time, and
/// stays in place, as do the operation's buffers, until then.
class MOOR_EXPORT completion {
public:
    virtual ~completion() = default;
    virtual void complete(status outcome) noexcept = 0;

private:
    friend class completion_queue;
    completion* next_ = nullptr;
    status outcome_ = status::success;
};

/// A completion for messenger::wait(), after which it can serve the next operation.
class MOOR_EXPORT request final : public completion {
public:
    [[nodiscard]] bool has_ended() const noexcept { return ended_.load(std::memory_order_acquire); }

private:
    friend class messenger;

    void complete(status outcome) noexcept override {
        result_ = outcome;
        ended_.store(true, std::memory_order_release);
    }

    status result_ = status::success;
    std::atomic<bool> ended_{false};
};

/// The program's side. It is called only inside progress(), with no lock held.
class MOOR_EXPORT recipient {
public:
    virtual ~recipient() = default;

    /// A peer's messages arrive in the order sent. `message` is valid during the call.
    virtual void receive(endpoint& from, message_tag tag, byte_view message) noexcept = 0;
    /// The peer has died or cannot be reached any more. Its operations end as unreachable.
    virtual void lost(endpoint& peer, const std::string& reason) noexcept = 0;
};

/// Names exposed memory to a peer. It may be sent as bytes.
struct remote_key {
    std::uint64_t exposure = 0;
    direct_key direct; ///< Without it the key is staged: the owner serves each request.
};

/// A place in a peer's exposed memory. It may be sent as bytes.
struct remote_address {
    std::uint64_t address = 0;
    remote_key key;

    remote_address operator+(std::uint64_t offset) const noexcept {
        return {address + offset, key};
    }
};

/// An update of one word, done by its owner's processor. It is atomic against other updates and,
/// if the word is aligned, against the processor's own atomic instructions.
struct atomic_update {
    enum class operation : std::uint32_t { add, bit_and, bit_or, bit_xor, swap, compare_swap };

    operation what = operation::add;
    std::uint32_t width = 8; ///< In bytes: 4 or 8.
    std::uint64_t operand = 0;
    std::uint64_t expected = 0; ///< For compare_swap.
};

/// When expose() pins. It changes only the speed.
enum class pinning {
    now_if_room, ///< So that the peer's adapter needs no help.
    on_request,
};

/// Safe from any thread. A program that stays on the thread that made it pays for no lock.
class MOOR_EXPORT messenger {
public:
    /// Larger data goes by get() or put().
    static constexpr std::size_t max_message = 1_MiB;

    /// Keeps memory open to peers who have its key. It must not outlive its messenger.
    class MOOR_EXPORT exposure {
    public:
        exposure() = default;
        exposure(exposure&& other) noexcept
            : owner_{std::exchange(other.owner_, nullptr)}, start_{other.start_} {}
        exposure& operator=(exposure other) noexcept {
            std::swap(owner_, other.owner_);
            std::swap(start_, other.start_);
            return *this;
        }
        ~exposure() {
            if (owner_ != nullptr) owner_->withdraw(key());
        }

        /// What a peer needs in order to reach the first byte.
        [[nodiscard]] const remote_address& start() const noexcept { return start_; }
        [[nodiscard]] const remote_key& key() const noexcept { return start_.key; }

        /// Leaves the memory exposed until withdraw(), or the messenger's end.
        remote_address release() noexcept {
            owner_ = nullptr;
            return start_;
        }

    private:
        friend class messenger;
        messenger* owner_ = nullptr;
        remote_address start_;
    };

    /// Selects an rte, offering it `for_rte`; opens the transports; publishes this rank's address.
    /// Every rank of the job makes one.
    messenger(context& owner, recipient& program, const resource_set& for_rte = {});
    /// Delivers what is queued, for a bounded time, without calling the program again.
    ~messenger();

    [[nodiscard]] job_shape shape() const noexcept;

    /// Opens no connection. Throws each transport's reason if none reaches the peer. Its address
    /// may not be kept, so the first operation with the peer may look it up again, and throw too.
    endpoint& reach(process_name peer);
    /// The same, for a rank of this job.
    endpoint& reach_rank(std::uint32_t rank);

    /// Sends `head` and `body` as one message, if there is room right now.
    bool try_send(endpoint& to, message_tag tag, byte_view head, byte_view body) noexcept {
        const std::lock_guard lock{serial_};
        return to.clear_way_ != nullptr && to.clear_way_->try_send(tag, head, body);
    }

    /// The same for `length` bytes that `write(std::span<std::byte>)` puts in place. `write` must
    /// not call the messenger.
    template <std::invocable<std::span<std::byte>> Writer>
    bool try_send(endpoint& to, message_tag tag, std::size_t length, Writer&& write) {
        const std::lock_guard lock{serial_};
        channel* const way = to.clear_way_;
        if (way == nullptr) return false;
        const std::span<std::byte> room = way->reserve(length);
        if (room.data() == nullptr || room.size() < length) return false;
        write(room);
        way->commit(tag, length);
        return true;
    }

    /// Sends `head` and `body` as one message. Returns true if it went at once; otherwise it is
    /// queued, and `done` is called when the buffers are free.
    bool send(endpoint& to, message_tag tag, byte_view head, byte_view body, completion& done);
    /// Calls `done` when the buffer is free, even if the message went at once.
    void send(endpoint& to, message_tag tag, byte_view message, completion& done);

    /// Whether get() and put() with this peer are always copies through the channel.
    bool always_copies(const endpoint& with);

    /// Never fails for lack of pinned memory. `reader` is the peer that will use it, if known.
    exposure expose(byte_view memory, access_rights rights, pinning when = pinning::now_if_room,
                    const endpoint* reader = nullptr);
    /// Ends an exposure that was released. Returns false if there is none with this key.
    bool withdraw(const remote_key& key) noexcept;

    /// These end as bad_address unless the range is exposed with the right that they need.
    /// They are not ordered with each other, nor with messages. A put ends when the data is there.
    void get(endpoint& from, remote_address source, std::span<std::byte> target, completion& done);
    void put(endpoint& to, remote_address target, byte_view source, completion& done);
    /// The word's earlier value goes to `before`, which is empty or of the word's width.
    void update(endpoint& owner, remote_address word, const atomic_update& change,
                std::span<std::byte> before, completion& done);

    /// Moves everything along and calls the program. Returns 0 if there was nothing to do.
    unsigned progress() noexcept;

    /// Throws inside recipient::receive(), where no wait could end: the next message comes only
    /// after that returns.
    void check_may_wait();

    /// Calls progress() until `done()`, and lets other threads run while nothing happens.
    template <class Condition>
    void progress_until(Condition done) {
        for (unsigned idle = 0; !done();) {
            idle = progress() == 0 ? idle + 1 : 0;
            if (idle < polls_before_yielding) continue;
            check_may_wait();
            std::this_thread::yield();
        }
    }

    /// The outcome of the operation that was given `pending`.
    [[nodiscard]] status wait(request& pending) {
        progress_until([&] { return pending.has_ended(); });
        pending.ended_.store(false, std::memory_order_relaxed);
        return pending.result_;
    }

private:
    /// A few microseconds: longer than a round trip.
    static constexpr unsigned polls_before_yielding = 500;

    class [[gnu::visibility("hidden")]] engine;

    strand serial_;
    std::unique_ptr<engine> engine_;
};

} // namespace moor
