// The C API's sends, gets, puts and atomics, with their requests and keys.
#include <algorithm>
#include <bit>
#include <cstring>

#include <fmt/format.h>

#include "framework/capi/messenger.hpp"

namespace moor::capi {
namespace {

using operation = atomic_update::operation;

static_assert(MOOR_MAX_MESSAGE == messenger::max_message &&
              MOOR_MAX_TAG == std::numeric_limits<message_tag>::max());
static_assert(operation{MOOR_ATOMIC_ADD} == operation::add &&
              operation{MOOR_ATOMIC_AND} == operation::bit_and &&
              operation{MOOR_ATOMIC_OR} == operation::bit_or &&
              operation{MOOR_ATOMIC_XOR} == operation::bit_xor &&
              operation{MOOR_ATOMIC_SWAP} == operation::swap);

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(status code, fmt::format_string<Values...> text,
                                                   Values... values) {
    throw error{code, fmt::vformat(text, fmt::make_format_args(values...))};
}

/// A request's first opaque word: this while it is pending, and then its outcome. No memory that
/// was left unset is likely to hold it.
constexpr std::uint64_t pending_mark = 0x70'65'6e'64'69'6e'67'21;

std::atomic_ref<std::uint64_t> state_of(const moor_request& request) noexcept {
    return std::atomic_ref{const_cast<std::uint64_t&>(request.opaque[0])};
}

bool is_pending(const moor_request& request) noexcept {
    return state_of(request).load(std::memory_order_acquire) == pending_mark;
}

/// Lives in the rest of a request's opaque words, so that an operation allocates nothing.
class request_link final : public completion {
public:
    explicit request_link(moor_request& request) noexcept : request_{request} {}

    void complete(status outcome) noexcept override {
        // Another thread may free the request as soon as it has ended.
        const auto done = request_.done;
        void* const user = request_.user;
        state_of(request_).store(static_cast<std::uint64_t>(outcome), std::memory_order_release);
        if (done != nullptr) done(user, static_cast<int>(outcome));
    }

private:
    moor_request& request_;
};
static_assert(sizeof(request_link) <= sizeof moor_request::opaque - sizeof(std::uint64_t) &&
              alignof(request_link) <= alignof(std::uint64_t));

/// Calls `begin(completion&)`, which returns whether the request is now to wait for that.
template <class Begin>
void start(moor_request& request, Begin begin) {
    if (is_pending(request)) {
        refuse(status::bad_parameter, "the request is still pending; each operation needs its own");
    }
    state_of(request).store(pending_mark, std::memory_order_relaxed);
    try {
        if (begin(*new (&request.opaque[1]) request_link{request})) return;
        state_of(request).store(MOOR_SUCCESS, std::memory_order_release);
    } catch (...) {
        state_of(request).store(MOOR_FAILURE, std::memory_order_release);
        throw;
    }
}

void await(messenger& link, const moor_request& request) {
    link.progress_until([&] { return !is_pending(request); });
    const auto outcome = static_cast<int>(state_of(request).load(std::memory_order_relaxed));
    if (outcome != MOOR_SUCCESS) refuse(status{outcome}, "{}", moor_status_text(outcome));
}

/// What a moor_key holds. With its length and rights, a mistake is refused before an adapter
/// sees it and breaks the connection.
struct key_fields {
    remote_address start;
    std::uint64_t length;
    std::uint32_t owner;
    std::uint32_t access;
};

/// A key's last word, which tells it from other bytes. It is no secret.
std::uint64_t checksum(const moor_key& key) noexcept {
    const auto& word = key.opaque;
    return ~(word[0] + 3 * word[1] + 5 * word[2] + 9 * word[3] + std::rotl(word[4], 7));
}

// These go word by word: a copy of the whole would stall on the narrower stores before it.

void seal_key(const key_fields& fields, moor_key& key) noexcept {
    key.opaque[0] = fields.start.address;
    key.opaque[1] = fields.start.key.exposure;
    key.opaque[2] = std::bit_cast<std::uint64_t>(fields.start.key.direct);
    key.opaque[3] = fields.length;
    key.opaque[4] = std::uint64_t{fields.access} << 32U | fields.owner;
    key.opaque[5] = checksum(key);
}

[[gnu::always_inline]] inline key_fields open_key(const moor_key* key) {
    const auto& word = required(key, "key").opaque;
    if (word[5] != checksum(*key)) {
        refuse(status::bad_parameter, "the key is not one that moor_expose made");
    }
    return {{word[0], {word[1], std::bit_cast<direct_key>(word[2])}},
            word[3],
            static_cast<std::uint32_t>(word[4]),
            static_cast<std::uint32_t>(word[4] >> 32U)};
}

struct access_need {
    moor_access bit;
    const char* name;
};
constexpr access_need to_get{MOOR_ACCESS_REMOTE_READ, "MOOR_ACCESS_REMOTE_READ"};
constexpr access_need to_put{MOOR_ACCESS_REMOTE_WRITE, "MOOR_ACCESS_REMOTE_WRITE"};
constexpr access_need to_update{MOOR_ACCESS_REMOTE_ATOMIC, "MOOR_ACCESS_REMOTE_ATOMIC"};

/// Calls `begin(link, owner, place, completion)`, and waits if there is no request.
template <class Begin>
[[gnu::always_inline]] inline void access_remote(moor_messenger* self, const moor_key* key,
                                                 std::size_t offset, std::size_t length,
                                                 access_need need, moor_request* request,
                                                 Begin begin) {
    messenger& link = required(self, "messenger").link();
    const key_fields memory = open_key(key);
    if (offset > memory.length || length > memory.length - offset) {
        refuse(status::bad_address, "{} bytes at offset {} lie outside the {} that rank {} exposed",
               length, offset, memory.length, memory.owner);
    }
    if ((memory.access & need.bit) == 0) {
        refuse(status::bad_address, "rank {} exposed this memory without {}", memory.owner,
               need.name);
    }
    endpoint& owner = self->peer(memory.owner);
    const auto begin_there = [&](completion& done) {
        begin(link, owner, memory.start + offset, done);
        return true;
    };
    if (request != nullptr) return start(*request, begin_there);
    link.check_may_wait();
    moor_request own{};
    start(own, begin_there);
    await(link, own);
}

template <class Byte>
std::span<Byte> buffer_at(Byte* data, std::size_t length, const char* name = "data") {
    if (data == nullptr && length != 0) refuse_null(name);
    return {data, length};
}

template <class Word>
[[gnu::always_inline]] inline int update(moor_messenger* self, const moor_key* key,
                                         std::size_t offset, atomic_update change, Word* before,
                                         moor_request* request) noexcept {
    change.width = sizeof(Word);
    const auto result = std::as_writable_bytes(std::span{before, before != nullptr ? 1U : 0U});
    return guarded([&] {
        access_remote(self, key, offset, sizeof(Word), to_update, request,
                      [&](messenger& link, endpoint& owner, remote_address word, completion& done) {
                          link.update(owner, word, change, result, done);
                      });
    });
}

template <class Word>
int apply(moor_messenger* self, const moor_key* key, std::size_t offset, unsigned what,
          Word operand, Word* before, moor_request* request) noexcept {
    if (what > MOOR_ATOMIC_SWAP) {
        return fail(status::bad_parameter, "operation is none of MOOR_ATOMIC_*");
    }
    return update(self, key, offset, {.what = operation{what}, .operand = operand}, before,
                  request);
}

atomic_update compare_swap(std::uint64_t expected, std::uint64_t desired) noexcept {
    return {.what = operation::compare_swap, .operand = desired, .expected = expected};
}

} // namespace
} // namespace moor::capi

using namespace moor;
using namespace moor::capi;

int moor_pending(const moor_request* request) {
    return request != nullptr && is_pending(*request) ? 1 : 0;
}

int moor_wait(moor_messenger* messenger, moor_request* request) {
    return guarded(
        [&] { await(required(messenger, "messenger").link(), required(request, "request")); });
}

int moor_send(moor_messenger* messenger, uint32_t to, unsigned tag, const void* data, size_t length,
              moor_request* request) {
    return guarded([&] {
        if (tag > MOOR_MAX_TAG) refuse(status::bad_parameter, "tag {} is above MOOR_MAX_TAG", tag);
        if (length > MOOR_MAX_MESSAGE) {
            refuse(status::bad_parameter,
                   "{} bytes are more than MOOR_MAX_MESSAGE; expose larger data instead", length);
        }
        const byte_view message = buffer_at(static_cast<const std::byte*>(data), length);
        const auto label = static_cast<message_tag>(tag);
        endpoint& peer = required(messenger, "messenger").peer(to);
        moor::messenger& link = messenger->link();
        if (request == nullptr) {
            if (!link.try_send(peer, label, {}, message)) {
                messenger->send_copy(peer, label, message);
            }
            return;
        }
        start(*request, [&](completion& done) {
            if (request->done == nullptr) return !link.send(peer, label, {}, message, done);
            link.send(peer, label, message, done);
            return true;
        });
    });
}

int moor_expose(moor_messenger* messenger, void* base, size_t length, unsigned access,
                moor_key* key) {
    return guarded([&] {
        required(key, "key") = {};
        if ((access & ~unsigned{MOOR_ACCESS_ALL}) != 0 || access < MOOR_ACCESS_REMOTE_READ) {
            refuse(status::bad_parameter, "access must be made of MOOR_ACCESS_REMOTE_* bits");
        }
        const byte_view memory = buffer_at(static_cast<const std::byte*>(base), length, "base");
        moor::messenger& link = required(messenger, "messenger").link();
        seal_key({link.expose(memory, access_rights{access}).release(), length,
                  messenger->job().self.rank, access},
                 *key);
    });
}

int moor_withdraw(moor_messenger* messenger, const moor_key* key) {
    return guarded([&] {
        const key_fields memory = open_key(key);
        if (memory.owner != required(messenger, "messenger").job().self.rank) {
            refuse(status::bad_parameter, "only rank {} can withdraw this key", memory.owner);
        }
        if (!messenger->link().withdraw(memory.start.key)) {
            refuse(status::bad_parameter, "the key has been withdrawn already");
        }
    });
}

int moor_get(moor_messenger* messenger, const moor_key* key, size_t offset, void* data,
             size_t length, moor_request* request) {
    return guarded([&] {
        const auto target = buffer_at(static_cast<std::byte*>(data), length);
        access_remote(messenger, key, offset, length, to_get, request,
                      [&](auto& link, endpoint& owner, remote_address source, completion& done) {
                          link.get(owner, source, target, done);
                      });
    });
}

int moor_put(moor_messenger* messenger, const moor_key* key, size_t offset, const void* data,
             size_t length, moor_request* request) {
    return guarded([&] {
        const byte_view source = buffer_at(static_cast<const std::byte*>(data), length);
        access_remote(messenger, key, offset, length, to_put, request,
                      [&](auto& link, endpoint& owner, remote_address target, completion& done) {
                          link.put(owner, target, source, done);
                      });
    });
}

int moor_atomic64(moor_messenger* messenger, const moor_key* key, size_t offset, unsigned operation,
                  uint64_t operand, uint64_t* before, moor_request* request) {
    return apply(messenger, key, offset, operation, operand, before, request);
}

int moor_atomic32(moor_messenger* messenger, const moor_key* key, size_t offset, unsigned operation,
                  uint32_t operand, uint32_t* before, moor_request* request) {
    return apply(messenger, key, offset, operation, operand, before, request);
}

int moor_compare_swap64(moor_messenger* messenger, const moor_key* key, size_t offset,
                        uint64_t expected, uint64_t desired, uint64_t* before,
                        moor_request* request) {
    return update(messenger, key, offset, compare_swap(expected, desired), before, request);
}

int moor_compare_swap32(moor_messenger* messenger, const moor_key* key, size_t offset,
                        uint32_t expected, uint32_t desired, uint32_t* before,
                        moor_request* request) {
    return update(messenger, key, offset, compare_swap(expected, desired), before, request);
}
