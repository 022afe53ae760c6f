// api_bench
//
// Times the same operations through the C API and through the C++ API. One thread runs both ranks,
// so that the figures are moor's own work and not the way between two cores.
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>

#include <fmt/core.h>

#include <moor/messenger.hpp>
#include <moor/moor.h>
#include <moor/rte_host.hpp>

namespace {

using namespace moor;

/// What either API's pair of ranks works with.
struct ground {
    std::array<bytes, 2> addresses;
    bytes exposed = bytes(64_KiB);
    bytes local = bytes(64_KiB);
    std::size_t received = 0;
};

class cpp_pair final : private ground, private recipient {
public:
    void send(std::size_t size) {
        const std::size_t before = received;
        const bool went = near_.send(peer_, 0, {}, std::span{local}.first(size), pending_);
        if (!went) finish();
        while (received == before) far_.progress();
    }
    void get(std::size_t size) {
        near_.get(peer_, memory_.start(), std::span{local}.first(size), pending_);
        finish();
    }
    void put(std::size_t size) {
        near_.put(peer_, memory_.start(), std::span{local}.first(size), pending_);
        finish();
    }
    void add(std::size_t size) {
        near_.update(peer_, memory_.start(), {.operand = 1}, std::span{local}.first(size),
                     pending_);
        finish();
    }
    void expose(std::size_t size) {
        near_.expose(std::span{local}.first(size), access_rights::all);
    }

private:
    void receive(endpoint& /*from*/, message_tag /*tag*/, byte_view /*data*/) noexcept override {
        ++received;
    }
    void lost(endpoint& /*peer*/, const std::string& /*reason*/) noexcept override {}

    void finish() {
        while (!pending_.has_ended()) far_.progress(), near_.progress();
        if (near_.wait(pending_) != status::success) throw error{status::failure, "it failed"};
    }

    host_rte_resources host(std::uint32_t rank) {
        return {{{0, rank}, 2, 2},
                [this, rank](byte_view own) { addresses.at(rank).assign(own.begin(), own.end()); },
                [this](process_name peer) { return addresses.at(peer.rank); }};
    }

    context owner_;
    request pending_;
    messenger near_{owner_, *this, host(0)};
    messenger far_{owner_, *this, host(1)};
    endpoint& peer_ = near_.reach_rank(1);
    messenger::exposure memory_ = far_.expose(exposed, access_rights::all);
};

class c_pair final : private ground {
public:
    c_pair() {
        moor_context* owner = nullptr;
        check(moor_open(nullptr, &owner));
        const moor_recipient counter{&received, count, nullptr};
        moor_host host{this, 0, 2, 2, publish, lookup};
        check(moor_messenger_create(owner, &host, &counter, &near_));
        host.rank = 1;
        check(moor_messenger_create(owner, &host, &counter, &far_));
        moor_close(owner);
        check(moor_expose(far_, exposed.data(), exposed.size(), MOOR_ACCESS_ALL, &memory_));
    }
    c_pair(const c_pair&) = delete;
    c_pair& operator=(const c_pair&) = delete;
    ~c_pair() {
        moor_messenger_destroy(near_);
        moor_messenger_destroy(far_);
    }

    void send(std::size_t size) {
        const std::size_t before = received;
        check(moor_send(near_, 1, 0, local.data(), size, nullptr));
        while (received == before) moor_progress(far_, nullptr);
    }
    void get(std::size_t size) {
        finish(moor_get(near_, &memory_, 0, local.data(), size, &pending_));
    }
    void put(std::size_t size) {
        finish(moor_put(near_, &memory_, 0, local.data(), size, &pending_));
    }
    void add(std::size_t /*size*/) {
        std::uint64_t before = 0;
        finish(moor_atomic64(near_, &memory_, 0, MOOR_ATOMIC_ADD, 1, &before, &pending_));
    }
    void expose(std::size_t size) {
        moor_key key;
        check(moor_expose(near_, local.data(), size, MOOR_ACCESS_ALL, &key));
        check(moor_withdraw(near_, &key));
    }

private:
    static void check(int outcome) {
        if (outcome != MOOR_SUCCESS) throw error{status::failure, moor_last_error()};
    }
    static void count(void* total, std::uint32_t /*from*/, unsigned /*tag*/, const void* /*data*/,
                      std::size_t /*length*/) {
        ++*static_cast<std::size_t*>(total);
    }
    static int publish(void* self, const void* address, std::size_t length) {
        auto& book = static_cast<c_pair*>(self)->addresses;
        const byte_view own{static_cast<const std::byte*>(address), length};
        book.at(book[0].empty() ? 0 : 1).assign(own.begin(), own.end());
        return 0;
    }
    static int lookup(void* self, std::uint32_t rank, const void** address, std::size_t* length) {
        const bytes& found = static_cast<c_pair*>(self)->addresses.at(rank);
        *address = found.data();
        *length = found.size();
        return 0;
    }

    void finish(int started) {
        check(started);
        while (moor_pending(&pending_) != 0) {
            moor_progress(far_, nullptr);
            moor_progress(near_, nullptr);
        }
        check(moor_wait(near_, &pending_));
    }

    moor_messenger* near_ = nullptr;
    moor_messenger* far_ = nullptr;
    moor_key memory_{};
    moor_request pending_{};
};

template <class Pair, class Step>
double nanoseconds_each(Pair& pair, Step step) {
    constexpr int steps = 500;
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < steps; ++done) step(pair);
    return std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}
               .count() /
           steps;
}

} // namespace

int main() try {
    c_pair in_c;
    cpp_pair in_cpp;
    fmt::print("{:<28}{:>8}{:>8}{:>9}\n", "Nanoseconds, at best", "C", "C++", "C / C++");
    const auto compare = [&](const char* name, auto step) {
        double c = std::numeric_limits<double>::infinity();
        double cpp = c;
        for (int turn = 0; turn < 200; ++turn) {
            c = std::min(c, nanoseconds_each(in_c, step));
            cpp = std::min(cpp, nanoseconds_each(in_cpp, step));
        }
        fmt::print("{:<28}{:>8.1f}{:>8.1f}{:>9.2f}\n", name, c, cpp, c / cpp);
    };
    compare("Send and receive, 8 B", [](auto& pair) { pair.send(8); });
    compare("Send and receive, 3 KB", [](auto& pair) { pair.send(3001); });
    compare("Send and receive, 50 KB", [](auto& pair) { pair.send(50'021); });
    compare("Get, 8 B", [](auto& pair) { pair.get(8); });
    compare("Put, 8 B", [](auto& pair) { pair.put(8); });
    compare("Get, 64 KiB", [](auto& pair) { pair.get(64_KiB); });
    compare("Atomic add", [](auto& pair) { pair.add(8); });
    compare("Expose and withdraw", [](auto& pair) { pair.expose(4_KiB); });
} catch (const std::exception& problem) {
    std::fprintf(stderr, "api_bench: %s\n", problem.what());
    return 1;
}
