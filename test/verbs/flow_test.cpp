// Flow control, wakes and RDMA on a real device, RoCE or iWARP.
#include <chrono>
#include <thread>

#include <moor/topology.hpp>

#include "test/verbs/guest.hpp"

namespace moor::test {
namespace {

using namespace testing;
using namespace std::chrono_literals;

/// Polls the senders until none has sent anything for a while.
void send_until_blocked(const std::vector<bare_rank*>& senders, const bare_rank& receiver) {
    std::size_t before = 0;
    for (auto quiet_from = std::chrono::steady_clock::now();;) {
        std::size_t sent = 0;
        for (bare_rank* const each : senders) {
            each->poll();
            sent += each->sent_to(receiver);
        }
        const auto now = std::chrono::steady_clock::now();
        if (std::exchange(before, sent) != sent) quiet_from = now;
        if (now - quiet_from > 300ms) return;
    }
}

TEST(Flow, OnlyAWakeReachesTheServiceThreadEvenWithoutCredits) {
    bare_job job{2, one_port()};
    ASSERT_TRUE(job.all_to_all(1));
    std::this_thread::sleep_for(500ms); // For what follows from connecting.
    for (int round = 0; round < 3; ++round) {
        const unsigned before = job[1].polls_asked;
        job[0].post(job[1], 1000, 4000);
        send_until_blocked({&job[0]}, job[1]);
        EXPECT_LT(job[0].sent_to(job[1]), 1000);
        EXPECT_EQ(job[1].polls_asked, before);

        channel& way = job[0].to(job[1]);
        job[0].locked([&](transport&) { way.wake(); });
        EXPECT_TRUE(eventually([&] { return job[0].poll(), job[1].polls_asked > before; }));
    }
}

TEST(Flow, ARankThatDoesNotReceiveHoldsUpNobodyElse) {
    constexpr std::uint32_t ranks = 9;
    bare_job job{ranks, one_port()};
    ASSERT_TRUE(job.all_to_all(1));
    std::vector<bare_rank*> senders;
    for (std::uint32_t rank = 1; rank < ranks; ++rank) {
        senders.push_back(&job[rank]);
        job[rank].post(job[0], 99, 64_KiB);
    }
    send_until_blocked(senders, job[0]);

    job[1].post(job[2], 99, 64_KiB);
    EXPECT_TRUE(
        eventually([&] { return job[1].poll(), job[2].poll(), job[2].received_from(1) == 100; }));

    const unsigned before = job[0].polls_asked;
    channel& way = job[3].to(job[0]);
    job[3].locked([&](transport&) { way.wake(); });
    EXPECT_TRUE(eventually([&] { return job[3].poll(), job[0].polls_asked > before; }));

    for (bare_rank* const each : senders) {
        EXPECT_TRUE(job.run_until([&] { return job[0].received_from(each->number()) == 100; }));
    }
    EXPECT_THAT(job[0].losses(), IsEmpty());
}

TEST(Flow, RanksMayHaveBuffersOfDifferentSizes) {
    bare_job job{2, one_port(), {{0, {{"memory_budget", "256k"}}}}};
    EXPECT_TRUE(job.all_to_all(200, 64_KiB));
    channel& way = job[1].to(job[0]);
    EXPECT_TRUE(job.run_until([&] {
        const std::size_t room =
            job[1].locked([&](transport&) { return way.reserve(64_KiB).size(); });
        return room >= channel::min_fragment && room < 4_KiB;
    }));
}

TEST(Flow, ReadsAndWritesMoveTheBytes) {
    bare_job job{2, one_port()};
    ASSERT_TRUE(job.all_to_all(1));
    const auto domain_of = [&](std::uint32_t rank) {
        channel& way = job[rank].to(job[1 - rank]);
        return job[rank].locked([&](transport&) { return way.domain(); });
    };
    const mapping theirs{1_MiB};
    const mapping ours{2_MiB};
    const std::span<std::byte> written = ours.pages().first(1_MiB);
    const std::span<std::byte> read = ours.pages().last(1_MiB);
    std::ranges::generate(written,
                          [next = 0U]() mutable { return static_cast<std::byte>(++next % 251); });
    const lease exposed{domain_of(1)->pool(), theirs.pages(),
                        access_rights::remote_read | access_rights::remote_write};
    const lease own{domain_of(0)->pool(), ours.pages(), domain_of(0)->rights_to_get()};
    ASSERT_TRUE(exposed && own);

    channel& way = job[0].to(job[1]);
    const direct_key key = domain_of(1)->key_of(*exposed);
    EXPECT_GE(way.rma_limit(key), 1_MiB);
    EXPECT_EQ(way.rma_limit({key.domain + 1, key.key}), 0);
    for (const auto& [direction, memory] :
         {std::pair{direction::put, written}, {direction::get, read}}) {
        const unsigned before = job[0].operations_done;
        rma_operation operation{direction, memory, &*own,
                                reinterpret_cast<std::uintptr_t>(theirs.pages().data()), key};
        ASSERT_TRUE(job[0].locked([&](transport&) { return way.post(operation); }));
        ASSERT_TRUE(job.run_until([&] { return job[0].operations_done > before; }));
    }
    EXPECT_TRUE(std::ranges::equal(read, written));
}

TEST(Flow, TooSmallABudgetIsExplained) {
    EXPECT_THAT(
        [] {
            bare_job(1, one_port({{"memory_budget", "32k"}}));
        },
        ThrowsMessage<error>(AllOf(HasSubstr("memory_budget"), HasSubstr("32 KiB"))));
}

TEST(Roce, MorePeersThanBuffersStillFinishWithTheSmallestCompletionQueue) {
    bare_job job{18, one_port({{"transport_verbs_cq_size", "32"}})};
    EXPECT_TRUE(job.all_to_all(6, 1000));
}

TEST(Iwarp, IsConnectedByRdmacmWithoutAWord) {
    bare_job job{2, one_port()};
    EXPECT_TRUE(job.all_to_all(1));
    EXPECT_THAT(job[0].connections(), only("rdmacm", 1));
    EXPECT_THAT(job[0].warnings(), IsEmpty());
}

} // namespace
} // namespace moor::test
