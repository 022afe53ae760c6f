#include <numeric>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "test/messaging/local_job.hpp"

namespace moor::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

void expect_inbox(const rank& receiver, std::uint32_t sender, const std::vector<bytes>& sent) {
    std::size_t next = 0;
    for (const letter& arrived : receiver.inbox) {
        if (arrived.from != sender) continue;
        ASSERT_LT(next, sent.size());
        ASSERT_TRUE(arrived.data == sent[next]) << "message " << next;
        ++next;
    }
    EXPECT_EQ(next, sent.size());
}

TEST(Messages, ArriveWholeAndInOrderWhateverTheirSize) {
    local_job job{2};
    std::mt19937_64 random{1};
    std::vector<bytes> sent{{}, pattern(messenger::max_message, 1)};
    for (int count = 0; count < 1000; ++count) {
        sent.push_back(pattern(random() % (std::size_t{2} << random() % 17), random()));
    }
    for (std::size_t index = 0; index < sent.size(); ++index) {
        job[0].post(1, sent[index], static_cast<message_tag>(index));
        if (random() % 4 == 0) job[1].link().progress();
    }
    ASSERT_TRUE(job.run_until([&] { return job[1].inbox.size() == sent.size(); }));
    expect_inbox(job[1], 0, sent);
    for (std::size_t index = 0; index < sent.size(); ++index) {
        ASSERT_EQ(job[1].inbox[index].tag, static_cast<message_tag>(index));
    }
}

TEST(Messages, LongerThanTheLimitAreRefused) {
    local_job job{2};
    EXPECT_THAT([&] { job[0].post(1, bytes(messenger::max_message + 1)); },
                ThrowsMessage<error>(HasSubstr("at most 1 MiB")));
}

TEST(Messages, ReachTheSenderItself) {
    local_job job{1};
    const std::vector<bytes> sent{pattern(100'000, 1), {}, pattern(7, 2)};
    for (const bytes& each : sent) job[0].post(0, each);
    ASSERT_TRUE(job.run_until([&] { return job[0].inbox.size() == sent.size(); }));
    expect_inbox(job[0], 0, sent);
}

TEST(Messages, ArriveWhileCompletionsKeepSending) {
    struct repeater final : completion {
        explicit repeater(rank& own) : sender{own} {}
        void complete(status /*outcome*/) noexcept override {
            if (!sender.inbox.empty()) return;
            sender.link().send(sender.to(1), 0, {}, *this);
            partner->link().progress(); // So that there is always room.
        }
        rank& sender;
        rank* partner = nullptr;
    };
    local_job job{2};
    job[1].keeps_letters = false;
    job[0].post(1, {});
    ASSERT_TRUE(job.run_until([&] { return job[1].received == 1; }));
    repeater endless{job[0]};
    endless.partner = &job[1];
    endless.complete(status::success);
    job[0].link().progress();
    job[1].post(0, {});
    EXPECT_TRUE(
        job.run_until([&] { return job[0].link().progress() == 0 && !job[0].inbox.empty(); }));
}

TEST(Messages, CrossWhenAllRanksBeginAtOnce) {
    constexpr std::uint32_t size = 4;
    local_job job{size};
    for (std::uint32_t from = 0; from < size; ++from) {
        for (std::uint32_t to = 0; to < size; ++to)
            job[from].post(to, pattern(999, from * size + to));
    }
    for (std::uint32_t to = 0; to < size; ++to) {
        ASSERT_TRUE(job.run_until([&] { return job[to].inbox.size() == size; }));
        for (std::uint32_t from = 0; from < size; ++from) {
            expect_inbox(job[to], from, {pattern(999, from * size + to)});
        }
    }
}

TEST(Messages, PassPeersThatAreNotReceiving) {
    constexpr std::uint32_t size = 8;
    local_job job{size};
    const std::vector<bytes> sent(20, pattern(30'000, 1));
    for (std::uint32_t to = size - 1; to != 0; --to) {
        for (const bytes& each : sent) job[0].post(to, each);
    }
    for (std::uint32_t to = 1; to < size; ++to) {
        ASSERT_TRUE(job.run_until([&] { return job[to].inbox.size() == sent.size(); }, {0, to}));
        expect_inbox(job[to], 0, sent);
    }
}

TEST(Messages, QueuedAtCloseStillArriveAndNobodyIsLost) {
    local_job job{2};
    const std::vector<bytes> sent(300, pattern(5000, 1));
    for (const bytes& each : sent) job[0].post(1, each);
    job.close(0);
    ASSERT_TRUE(job.run_until([&] { return job[1].inbox.size() == sent.size(); }));
    expect_inbox(job[1], 0, sent);

    waiter late;
    bytes target(8);
    job[1].link().get(job[1].to(0), {}, target, late);
    EXPECT_EQ(job.await(late), status::unreachable);
    EXPECT_THAT(job[1].losses, IsEmpty());
}

TEST(Messages, WithoutTheTokenAreTurnedAwayAndDisturbNothing) {
    local_job job{3};
    job[2].to(1);
    job.card_of(1).at(sizeof(std::uint32_t)) ^= std::byte{1}; // The token follows the version.
    job[0].post(1, pattern(10, 0));
    ASSERT_TRUE(job.run_until([&] { return job[0].losses.contains(1); }));

    job[2].post(1, pattern(10, 2));
    ASSERT_TRUE(job.run_until([&] { return !job[1].inbox.empty(); }));
    expect_inbox(job[1], 0, {});
    expect_inbox(job[1], 2, {pattern(10, 2)});
    EXPECT_THAT(job[1].losses, IsEmpty());
}

TEST(Messages, ComeFromManyThreads) {
    constexpr std::size_t threads = 3;
    constexpr std::uint32_t each = 1000;
    local_job job{2};
    endpoint& receiver = job[0].to(1);
    std::vector<waiter> queued(threads * each);
    std::vector<std::uint32_t> numbers(each);
    std::iota(numbers.begin(), numbers.end(), 0U);
    {
        std::vector<std::jthread> senders;
        for (message_tag tag = 0; tag < threads; ++tag) {
            senders.emplace_back([&, tag] {
                for (const std::uint32_t& number : numbers) {
                    job[0].link().send(receiver, tag, bytes_of(number), {},
                                       queued[tag * each + number]);
                    job[0].link().progress();
                }
            });
        }
        ASSERT_TRUE(job.run_until([&] { return job[1].inbox.size() == threads * each; }));
    }
    job[0].link().progress(); // Completes the last of `queued` while they exist.
    std::array<std::uint32_t, threads> next{};
    for (const letter& arrived : job[1].inbox) {
        ASSERT_EQ(byte_reader{arrived.data}.take<std::uint32_t>(), next.at(arrived.tag)++);
    }
}

TEST(Reach, NamesEachReasonWhenNoTransportIsLeft) {
    std::map<process_name, bytes> cards;
    rank first{{{0, 0}, 2, 2}, cards, {{"transport", "shm"}}};
    const rank second{{{0, 1}, 2, 2}, cards, {{"transport", "^shm"}}};
    EXPECT_THAT([&] { first.to(1); },
                ThrowsMessage<error>(AllOf(HasSubstr("rank 0 cannot reach rank 1"),
                                           HasSubstr("shm: "), HasSubstr("on rank 1"))));
}

TEST(Reach, RefusesADamagedOrForeignAddress) {
    local_job job{4};
    job.card_of(3).resize(2_MiB);
    EXPECT_THAT([&] { job[0].to(3); }, ThrowsMessage<error>(HasSubstr("limit of 1 MiB")));
    job.card_of(1).resize(30);
    job.card_of(2).front() ^= std::byte{0x80};
    EXPECT_THAT([&] { job[0].to(1); }, ThrowsMessage<error>(HasSubstr("cut short")));
    EXPECT_THAT([&] { job[0].to(2); }, ThrowsMessage<error>(HasSubstr("another version")));
}

} // namespace
} // namespace moor::test
