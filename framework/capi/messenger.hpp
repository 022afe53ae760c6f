// The C API's messenger: the C++ one, with peers known by rank and sends that need no request.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <moor/messenger.hpp>

#include "framework/capi/boundary.hpp"

struct moor_messenger final : private moor::recipient {
    moor_messenger(const moor_context& context, const moor_host* host,
                   const moor_recipient& program);

    moor::messenger& link() noexcept { return link_; }
    [[nodiscard]] const moor::job_shape& job() const noexcept { return job_; }

    /// Throws if there is no such rank, or it is known to be gone.
    moor::endpoint& peer(std::uint32_t rank) {
        moor::endpoint* const known =
            rank < job_.ranks ? reached_[rank].load(std::memory_order_acquire) : nullptr;
        return known != nullptr ? *known : reach(rank);
    }

    /// Keeps a copy of the message until it has gone.
    void send_copy(moor::endpoint& to, moor::message_tag tag, moor::byte_view message);

private:
    struct parcel final : moor::completion {
        void complete(moor::status outcome) noexcept override;

        moor_messenger* sender = nullptr;
        moor::endpoint* to = nullptr;
        moor::bytes message;
        std::list<parcel>::iterator place;
    };

    void receive(moor::endpoint& from, moor::message_tag tag,
                 moor::byte_view message) noexcept override;
    void lost(moor::endpoint& peer, const std::string& reason) noexcept override;

    moor::endpoint& reach(std::uint32_t rank);
    void forget(std::uint32_t rank, std::string_view reason) noexcept;
    void discard(const parcel& sent) noexcept;

    std::shared_ptr<moor::context> owner_;
    moor_recipient program_;
    std::mutex mutex_; ///< For parcels_, gone_ and changes to reached_.
    std::list<parcel> parcels_;
    std::map<std::uint32_t, std::string> gone_;
    moor::messenger link_; ///< Closes before the parcels go.
    moor::job_shape job_ = link_.shape();
    std::vector<std::atomic<moor::endpoint*>> reached_;
};
