// Messaging through <moor/moor.h>, with the test as the host.
#include <array>
#include <atomic>
#include <cstring>
#include <thread>

#include <gmock/gmock.h>

#include <moor/moor.h>

#include "test/messaging/local_job.hpp"

namespace moor::test {
namespace {

using namespace testing;

using address_book = std::array<bytes, 2>;

class c_rank {
public:
    c_rank(std::uint32_t number, address_book& book) : number_{number}, book_{book} {
        moor_context* context = nullptr;
        EXPECT_EQ(moor_open(nullptr, &context), 0);
        const moor_host host{this, number, 2, 2, publish, lookup};
        const moor_recipient recipient{this, receive, lost};
        EXPECT_EQ(moor_messenger_create(context, &host, &recipient, &link), 0) << moor_last_error();
        moor_close(context); // The messenger keeps it alive.
    }
    c_rank(const c_rank&) = delete;
    c_rank& operator=(const c_rank&) = delete;
    ~c_rank() { moor_messenger_destroy(link); }

    moor_key expose(void* base, std::size_t length, unsigned access = MOOR_ACCESS_ALL) const {
        moor_key key;
        EXPECT_EQ(moor_expose(link, base, length, access, &key), 0) << moor_last_error();
        return key;
    }

    moor_messenger* link = nullptr;
    std::vector<letter> inbox;
    std::function<void()> on_message = [] {};
    int lookup_error = 0;

private:
    static c_rank& of(void* user) { return *static_cast<c_rank*>(user); }
    static bytes copy(const void* data, std::size_t length) {
        return {static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + length};
    }

    static int publish(void* user, const void* address, std::size_t length) {
        of(user).book_.at(of(user).number_) = copy(address, length);
        return 0;
    }
    static int lookup(void* user, std::uint32_t rank, const void** address, std::size_t* length) {
        *address = of(user).book_.at(rank).data();
        *length = of(user).book_.at(rank).size();
        return of(user).lookup_error;
    }
    static void receive(void* user, std::uint32_t from, unsigned tag, const void* data,
                        std::size_t length) {
        of(user).inbox.push_back({from, static_cast<message_tag>(tag), copy(data, length)});
        of(user).on_message();
    }
    static void lost(void* /*user*/, std::uint32_t rank, const char* reason) {
        ADD_FAILURE() << "lost rank " << rank << ": " << reason;
    }

    std::uint32_t number_;
    address_book& book_;
};

class CApi : public Test {
protected:
    void TearDown() override { close(near_); }

    /// While the other, if it is still there, goes on polling.
    void close(c_rank& leaving) {
        std::atomic<bool> closed = false;
        const std::jthread closer{[&closed, link = std::exchange(leaving.link, nullptr)] {
            moor_messenger_destroy(link);
            closed = true;
        }};
        run_until([&] { return closed.load(); });
    }

    void run_until(const std::function<bool()>& done) {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes{1};
        while (!done()) {
            ASSERT_LT(std::chrono::steady_clock::now(), deadline);
            unsigned events = 0;
            for (moor_messenger* const link : {near_.link, far_.link}) {
                if (link != nullptr) moor_progress(link, &events);
            }
            if (events == 0) std::this_thread::yield();
        }
    }

    static void expect_refusal(int result, moor_status expected, const char* cause) {
        EXPECT_EQ(result, expected) << cause;
        EXPECT_THAT(moor_last_error(), HasSubstr(cause));
    }

    address_book book_;
    c_rank near_{0, book_};
    c_rank far_{1, book_};
};

TEST_F(CApi, CopiesMessagesThatCannotGoAtOnce) {
    EXPECT_EQ(moor_messenger_rank(far_.link), 1);
    EXPECT_EQ(moor_messenger_ranks(far_.link), 2);
    const std::array<std::size_t, 8> lengths{0, 1, 300, 70'001, MOOR_MAX_MESSAGE, 5, 9'000, 0};
    for (unsigned index = 0; index < lengths.size(); ++index) {
        bytes sent = pattern(lengths[index], index);
        ASSERT_EQ(moor_send(near_.link, 1, 255 - index, sent.data(), sent.size(), nullptr), 0);
        std::ranges::fill(sent, std::byte{});
    }
    run_until([&] { return far_.inbox.size() == lengths.size(); });
    for (unsigned index = 0; const letter& each : far_.inbox) {
        EXPECT_EQ(each.from, 0);
        EXPECT_EQ(each.tag, 255 - index);
        EXPECT_TRUE(each.data == pattern(lengths[index], index)) << index;
        ++index;
    }
}

TEST_F(CApi, DeliversCopiesBeforeItCloses) {
    const bytes sent = pattern(MOOR_MAX_MESSAGE, 1);
    for (int count = 0; count < 2; ++count) {
        ASSERT_EQ(moor_send(near_.link, 1, 0, sent.data(), sent.size(), nullptr), 0);
    }
    close(near_);
    run_until([&] { return far_.inbox.size() == 2; });
    EXPECT_TRUE(far_.inbox.at(1).data == sent);
}

TEST_F(CApi, CallsDoneOnceForEachSendAndOnlyInProgress) {
    unsigned calls = 0;
    const auto count = [](void* user, int outcome) {
        EXPECT_EQ(outcome, 0);
        ++*static_cast<unsigned*>(user);
    };
    moor_request request{count, &calls, {}};
    for (unsigned sent = 0; sent < 3; ++sent) { // The first waits for a connection.
        ASSERT_EQ(moor_send(near_.link, 1, 0, "abc", 3, &request), 0);
        EXPECT_EQ(calls, sent);
        EXPECT_TRUE(moor_pending(&request));
        expect_refusal(moor_send(near_.link, 1, 0, "x", 1, &request), MOOR_BAD_PARAMETER,
                       "pending");
        EXPECT_EQ(moor_wait(near_.link, &request), 0);
        EXPECT_EQ(calls, sent + 1);
    }
    run_until([&] { return far_.inbox.size() == 3; });
}

TEST_F(CApi, GetsAndPutsWhileTheOwnerNeverPolls) {
    for (const std::size_t length : {0, 1, 5'000, 6'000'011}) {
        bytes memory(length + 7);
        const moor_key key = far_.expose(memory.data(), memory.size());
        const bytes sent = pattern(length, length);
        bytes back(length);
        ASSERT_EQ(moor_put(near_.link, &key, 7, sent.data(), length, nullptr), 0);
        moor_request request{};
        ASSERT_EQ(moor_get(near_.link, &key, 7, back.data(), length, &request), 0);
        ASSERT_EQ(moor_wait(near_.link, &request), 0);
        ASSERT_EQ(moor_withdraw(far_.link, &key), 0);
        EXPECT_TRUE(back == sent) << length;
        EXPECT_TRUE(std::equal(sent.begin(), sent.end(), memory.begin() + 7)) << length;
    }
}

TEST_F(CApi, UpdatesWordsOfBothWidths) {
    struct {
        std::uint64_t wide = 0xf0'0000'0000;
        std::array<std::uint32_t, 2> narrow{0xffff'ffff, 77};
    } words;
    const moor_key key = far_.expose(&words, sizeof words, MOOR_ACCESS_REMOTE_ATOMIC);
    const auto wide = [&](moor_atomic operation, std::uint64_t operand) {
        std::uint64_t before = 0;
        EXPECT_EQ(moor_atomic64(near_.link, &key, 0, operation, operand, &before, nullptr), 0);
        return before;
    };
    EXPECT_EQ(wide(MOOR_ATOMIC_ADD, 6), 0xf0'0000'0000);
    EXPECT_EQ(wide(MOOR_ATOMIC_AND, 0x30'0000'000c), 0xf0'0000'0006);
    EXPECT_EQ(wide(MOOR_ATOMIC_OR, 5), 0x30'0000'0004);
    EXPECT_EQ(wide(MOOR_ATOMIC_XOR, 6), 0x30'0000'0005);
    EXPECT_EQ(wide(MOOR_ATOMIC_SWAP, 9), 0x30'0000'0003);
    EXPECT_EQ(moor_compare_swap64(near_.link, &key, 0, 8, 1, nullptr, nullptr), 0);
    EXPECT_EQ(moor_compare_swap64(near_.link, &key, 0, 9, 2, nullptr, nullptr), 0);

    std::uint32_t before = 0;
    EXPECT_EQ(moor_atomic32(near_.link, &key, 8, MOOR_ATOMIC_ADD, 3, &before, nullptr), 0);
    EXPECT_EQ(before, 0xffff'ffff);
    EXPECT_EQ(moor_compare_swap32(near_.link, &key, 8, 2, 40, &before, nullptr), 0);
    EXPECT_EQ(before, 2);
    ASSERT_EQ(moor_withdraw(far_.link, &key), 0);
    EXPECT_EQ(words.wide, 2);
    EXPECT_THAT(words.narrow, ElementsAre(40, 77));
}

TEST_F(CApi, ServesSeveralThreads) {
    constexpr std::size_t rounds = 50;
    std::uint64_t counter = 0;
    const moor_key key = far_.expose(&counter, sizeof counter);
    std::atomic<unsigned> finished = 0;
    const auto work = [&] {
        for (std::size_t round = 0; round < rounds; ++round) {
            EXPECT_EQ(moor_send(near_.link, 1, 0, &round, sizeof round, nullptr), 0);
            EXPECT_EQ(moor_atomic64(near_.link, &key, 0, MOOR_ATOMIC_ADD, 1, nullptr, nullptr), 0);
        }
        ++finished;
    };
    const std::array threads{std::jthread{work}, std::jthread{work}, std::jthread{work}};
    run_until([&] { return finished == 3 && far_.inbox.size() == 3 * rounds; });
    ASSERT_EQ(moor_withdraw(far_.link, &key), 0);
    EXPECT_EQ(counter, 3 * rounds);
}

TEST_F(CApi, RefusesToWaitInTheReceiveCallback) {
    std::uint64_t word = 5;
    std::uint64_t copy = 0;
    const moor_key key = near_.expose(&word, sizeof word);
    moor_request request{};
    far_.on_message = [&] {
        expect_refusal(moor_get(far_.link, &key, 0, &copy, 8, nullptr), MOOR_BAD_PARAMETER, "wait");
        EXPECT_EQ(moor_atomic64(far_.link, &key, 0, MOOR_ATOMIC_ADD, 1, &copy, &request), 0);
        expect_refusal(moor_wait(far_.link, &request), MOOR_BAD_PARAMETER, "cannot wait");
    };
    ASSERT_EQ(moor_send(near_.link, 1, 0, nullptr, 0, nullptr), 0);
    run_until([&] { return !far_.inbox.empty(); });
    EXPECT_EQ(moor_wait(far_.link, &request), 0);
    EXPECT_EQ(copy, 5);
}

TEST_F(CApi, RefusesMisuseOfKeys) {
    std::array<char, 16> memory{};
    moor_key key = far_.expose(memory.data(), memory.size(), MOOR_ACCESS_REMOTE_READ);
    moor_messenger* const link = near_.link;
    char byte = 0;
    expect_refusal(moor_get(link, &key, 16, &byte, 1, nullptr), MOOR_BAD_ADDRESS, "outside the 16");
    expect_refusal(moor_get(link, &key, SIZE_MAX, &byte, 1, nullptr), MOOR_BAD_ADDRESS, "outside");
    expect_refusal(moor_put(link, &key, 0, &byte, 1, nullptr), MOOR_BAD_ADDRESS, "REMOTE_WRITE");
    expect_refusal(moor_compare_swap32(link, &key, 0, 0, 1, nullptr, nullptr), MOOR_BAD_ADDRESS,
                   "REMOTE_ATOMIC");
    expect_refusal(moor_atomic32(link, &key, 0, 5, 1, nullptr, nullptr), MOOR_BAD_PARAMETER,
                   "MOOR_ATOMIC_");
    expect_refusal(moor_get(link, &key, 0, nullptr, 1, nullptr), MOOR_BAD_PARAMETER,
                   "data is NULL");
    expect_refusal(moor_withdraw(link, &key), MOOR_BAD_PARAMETER, "only rank 1");
    EXPECT_EQ(moor_withdraw(far_.link, &key), 0);
    expect_refusal(moor_withdraw(far_.link, &key), MOOR_BAD_PARAMETER, "already");

    expect_refusal(moor_expose(link, &byte, 1, 0, &key), MOOR_BAD_PARAMETER, "MOOR_ACCESS_REMOTE");
    expect_refusal(moor_get(link, &key, 0, &byte, 0, nullptr), MOOR_BAD_PARAMETER, "not one that");
}

TEST_F(CApi, RefusesBadSendsAndLeavesTheRequestFree) {
    moor_messenger* const link = near_.link;
    moor_request request{};
    expect_refusal(moor_send(link, 2, 0, "", 0, &request), MOOR_BAD_PARAMETER, "no rank 2");
    expect_refusal(moor_send(link, 1, 256, "", 0, &request), MOOR_BAD_PARAMETER, "MOOR_MAX_TAG");
    expect_refusal(moor_send(link, 1, 0, "", MOOR_MAX_MESSAGE + 1, &request), MOOR_BAD_PARAMETER,
                   "expose larger data");
    expect_refusal(moor_send(nullptr, 1, 0, "", 0, &request), MOOR_BAD_PARAMETER, "messenger is");
    near_.lookup_error = ETIMEDOUT;
    expect_refusal(moor_send(link, 1, 0, "", 0, &request), MOOR_UNREACHABLE, "timed out");
    EXPECT_FALSE(moor_pending(&request));

    near_.lookup_error = 0;
    EXPECT_EQ(moor_send(link, 1, 0, "", 0, &request), 0);
    run_until([&] { return !far_.inbox.empty() && moor_pending(&request) == 0; });
}

TEST_F(CApi, TellsASenderWithoutARequestThatThePeerHasClosed) {
    ASSERT_EQ(moor_send(near_.link, 1, 0, "", 0, nullptr), 0);
    run_until([&] { return !far_.inbox.empty(); });
    close(far_);
    run_until([&] { return moor_send(near_.link, 1, 0, "", 0, nullptr) == MOOR_UNREACHABLE; });
    EXPECT_THAT(moor_last_error(), HasSubstr("rank 0 lost rank 1"));
}

TEST(CHost, MustBeWhole) {
    moor_context* context = nullptr;
    ASSERT_EQ(moor_open(nullptr, &context), 0);
    const auto error_with = [&](const moor_host* host) -> std::string {
        const moor_recipient nobody{};
        moor_messenger* made = nullptr;
        EXPECT_NE(moor_messenger_create(context, host, &nobody, &made), 0);
        EXPECT_EQ(made, nullptr);
        return moor_last_error();
    };
    moor_host host{};
    EXPECT_THAT(error_with(&host), HasSubstr("publish is NULL"));
    host.publish = [](void*, const void*, std::size_t) { return EPIPE; };
    host.lookup = [](void*, std::uint32_t, const void**, std::size_t*) { return 0; };
    EXPECT_THAT(error_with(&host), HasSubstr("less than its ranks, 0"));
    host.ranks = 1;
    EXPECT_THAT(error_with(&host), HasSubstr("publish failed: Broken pipe"));
    EXPECT_THAT(error_with(nullptr), HasSubstr("no PMIx launcher"));
    moor_close(context);
}

} // namespace
} // namespace moor::test
