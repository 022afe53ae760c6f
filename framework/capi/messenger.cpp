#include "framework/capi/messenger.hpp"

#include <cstdlib>
#include <system_error>

#include <fmt/format.h>

#include <moor/rte_host.hpp>

namespace moor::capi {
namespace {

void check_host_call(int cause, const char* name) {
    if (cause == 0) return;
    throw error{status::unreachable, fmt::format("the host's {} failed: {}", name,
                                                 std::generic_category().message(std::abs(cause)))};
}

resource_set rte_resources(const moor_host* host) {
    if (host == nullptr) return {};
    required(host->publish, "the host's publish");
    required(host->lookup, "the host's lookup");
    if (host->rank >= host->ranks) {
        throw error{status::bad_parameter,
                    fmt::format("the host's rank is {}, but must be less than its ranks, {}",
                                host->rank, host->ranks)};
    }
    const auto publish = [calls = *host](byte_view address) {
        check_host_call(calls.publish(calls.user, address.data(), address.size()), "publish");
    };
    const auto lookup = [calls = *host](process_name peer) {
        const void* address = nullptr;
        std::size_t length = 0;
        check_host_call(calls.lookup(calls.user, peer.rank, &address, &length), "lookup");
        const byte_view found{
            &required(static_cast<const std::byte*>(address), "the address from the host's lookup"),
            length};
        return bytes{found.begin(), found.end()};
    };
    return host_rte_resources{
        {{0, host->rank}, host->ranks, std::max(host->ranks_on_node, 1U)}, publish, lookup};
}

} // namespace
} // namespace moor::capi

using moor::capi::required;

moor_messenger::moor_messenger(const moor_context& context, const moor_host* host,
                               const moor_recipient& program)
    : owner_{context.shared},
      program_{program},
      link_{*owner_, *this, moor::capi::rte_resources(host)},
      reached_(job_.ranks) {}

moor::endpoint& moor_messenger::reach(std::uint32_t rank) {
    moor::endpoint& found = link_.reach_rank(rank);
    const std::lock_guard lock{mutex_};
    if (const auto loss = gone_.find(rank); loss != gone_.end()) {
        throw moor::error{
            moor::status::unreachable,
            fmt::format("rank {} lost rank {}: {}", job_.self.rank, rank, loss->second)};
    }
    reached_[rank].store(&found, std::memory_order_release);
    return found;
}

/// Makes later calls fail at once, which is how a send without a request hears of it.
void moor_messenger::forget(std::uint32_t rank, std::string_view reason) noexcept {
    const std::lock_guard lock{mutex_};
    if (rank < job_.ranks) reached_[rank].store(nullptr, std::memory_order_relaxed);
    try {
        gone_.try_emplace(rank, reason);
    } catch (const std::bad_alloc&) { // The next operation that fails tries again.
    }
}

void moor_messenger::receive(moor::endpoint& from, moor::message_tag tag,
                             moor::byte_view message) noexcept {
    if (program_.receive == nullptr) return;
    program_.receive(program_.user, from.name().rank, tag, message.data(), message.size());
}

void moor_messenger::lost(moor::endpoint& peer, const std::string& reason) noexcept {
    forget(peer.name().rank, reason);
    if (program_.lost != nullptr) program_.lost(program_.user, peer.name().rank, reason.c_str());
}

void moor_messenger::send_copy(moor::endpoint& to, moor::message_tag tag, moor::byte_view message) {
    std::list<parcel> made(1);
    parcel& copy = made.front();
    copy.sender = this;
    copy.to = &to;
    copy.message.assign(message.begin(), message.end());
    copy.place = made.begin();
    {
        const std::lock_guard lock{mutex_};
        parcels_.splice(parcels_.end(), made);
    }
    if (link_.send(to, tag, {}, copy.message, copy)) discard(copy);
}

void moor_messenger::discard(const parcel& sent) noexcept {
    const std::lock_guard lock{mutex_};
    parcels_.erase(sent.place);
}

void moor_messenger::parcel::complete(moor::status outcome) noexcept {
    if (outcome != moor::status::success) sender->forget(to->name().rank, "it has closed");
    sender->discard(*this);
}

int moor_messenger_create(moor_context* context, const moor_host* host,
                          const moor_recipient* recipient, moor_messenger** out) {
    return moor::capi::create(out, [&] {
        return std::make_unique<moor_messenger>(required(context, "context"), host,
                                                required(recipient, "recipient"));
    });
}

void moor_messenger_destroy(moor_messenger* messenger) {
    const moor::cancellation_hold uncancelled;
    delete messenger;
}

uint32_t moor_messenger_rank(const moor_messenger* messenger) {
    return messenger != nullptr ? messenger->job().self.rank : 0;
}

uint32_t moor_messenger_ranks(const moor_messenger* messenger) {
    return messenger != nullptr ? messenger->job().ranks : 0;
}

int moor_progress(moor_messenger* messenger, unsigned* events) {
    return moor::capi::guarded([&] {
        const unsigned count = required(messenger, "messenger").link().progress();
        if (events != nullptr) *events = count;
    });
}
