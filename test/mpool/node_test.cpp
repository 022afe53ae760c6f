#include <array>
#include <random>
#include <thread>

#include <gtest/gtest.h>

#include "test/mpool/rdma_cgroup.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;

/// Under this, a test that waited out a neighbour would fail, and one on a loaded machine does not.
const settings endless_patience{{"node_timeout", "60s"}};
constexpr auto no_timeout_passed = 20s;

/// Uses within a fraction of a millisecond count as equally old.
void let_time_pass() {
    std::this_thread::sleep_for(2ms);
}

struct limit_kind {
    const char* name;
    limit_maker make;
};

class Node : public testing::TestWithParam<limit_kind> {};

INSTANTIATE_TEST_SUITE_P(, Node,
                         testing::Values(limit_kind{"node_budget", make_node_budget},
                                         limit_kind{"io_uring", make_uring_limit},
                                         limit_kind{"rdma_cgroup", make_rdma_cgroup}),
                         [](const auto& info) { return info.param.name; });

TEST_P(Node, ASleepingNeighbourGivesWhatIsNeeded) {
    const neighbourhood node{GetParam().make, 8, 2, endless_patience};
    EXPECT_EQ(node[0].use_first(8), 0);
    EXPECT_EQ(node[1].hold_first(3), 0);
    EXPECT_EQ(node[0].entries(), 5);
}

TEST_P(Node, AComputingNeighbourAnswersToo) {
    const neighbourhood node{GetParam().make, 4, 2, endless_patience};
    node[0].use_first(4);
    node[0].process().start([](node_member& own, std::int64_t) {
        while (own.rig.pins.entries != 0) {
        }
        return std::int64_t{1};
    });
    EXPECT_EQ(node[1].hold_first(4), 0);
    EXPECT_EQ(node[0].process().finish(), 1);
}

TEST_P(Node, TheColdestRegionsGoFirst) {
    const neighbourhood node{GetParam().make, 6, 3, endless_patience};
    const auto use = [&](std::size_t member, std::int64_t buffer) {
        let_time_pass();
        return node[member].use(buffer);
    };
    use(0, 0), use(1, 0), use(1, 0), use(2, 0), use(0, 1), use(1, 1), use(0, 0), use(2, 1);
    const auto entries = [&] {
        return std::array{node[0].entries(), node[1].entries(), node[2].entries()};
    };
    use(2, 2);
    EXPECT_EQ(entries(), (std::array<std::int64_t, 3>{2, 1, 3}));
    use(1, 2);
    EXPECT_EQ(entries(), (std::array<std::int64_t, 3>{2, 2, 2}));
    use(2, 3);
    EXPECT_EQ(entries(), (std::array<std::int64_t, 3>{1, 2, 3}));
    EXPECT_EQ(use(0, 0), 1);
}

TEST_P(Node, WhenAllIsHeldTheRefusalWaitsForNoTimeout) {
    const neighbourhood node{GetParam().make, 4, 3, endless_patience};
    node[0].hold_first(2);
    node[1].hold_first(2);
    const auto [time, granted] = node[2].time_use(0);
    EXPECT_FALSE(granted);
    EXPECT_LT(time, no_timeout_passed);
    node[1].hold_first(0);
    EXPECT_NE(node[2].use(0), 0);
}

TEST_P(Node, EightCompeteWithJustEnoughRoom) {
    const neighbourhood node{GetParam().make, 16, 8, endless_patience};
    constexpr std::int64_t acquires = 250;
    EXPECT_LT(node.compete(acquires), 8 * acquires / 100);
}

TEST_P(Node, AStoppedNeighbourIsWaitedForOnce) {
    const neighbourhood node{GetParam().make, 4, 3, {{"node_timeout", "1s"}}};
    node[0].use_first(4);
    node[0].process().stop();
    EXPECT_EQ(node[1].use(0), 0);
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(node[1].use_first(20) + node[2].use_first(20), 40);
    EXPECT_LT(std::chrono::steady_clock::now() - start, no_timeout_passed);

    node[0].process().resume();
    EXPECT_TRUE(eventually([&] { return node[1].use(0) != 0; }));
    EXPECT_EQ(node[0].entries(), 3) << "the stale request should have evicted nothing";
}

TEST(Ledger, StaysRightWhenProcessesAreKilledAtAnyInstant) {
    neighbourhood node{make_node_budget, 6, 1, endless_patience};
    std::mt19937 random{1};
    for (int round = 0; round != 25; ++round) {
        const std::array doomed{&node.add(), &node.add()};
        for (const neighbour* one : doomed) one->start_competing(-1);
        node[0].start_competing(200);
        for (const neighbour* one : doomed) {
            std::this_thread::sleep_for(random() % 2000 * 1us);
            one->process().kill();
        }
        EXPECT_LT(node[0].process().finish(), 20);
    }
    const neighbour& last = node.add();
    EXPECT_EQ(last.hold_first(7), 1);
    EXPECT_EQ(node[0].entries(), 0);
}

TEST(Ledger, ANeighbourKilledWhileItIsAskedLeavesItsRoom) {
    const neighbourhood node{make_node_budget, 4, 2, endless_patience};
    node[0].use_first(4);
    node[1].hold_first(0);
    node[0].process().stop();
    node[1].process().start([](node_member& own, std::int64_t) {
        return static_cast<std::int64_t>(own.rig.use(own.buffer(0)));
    });
    std::this_thread::sleep_for(200ms);
    node[0].process().kill();
    EXPECT_EQ(node[1].process().finish(), 1);
}

TEST(Ledger, AProcessStoppedAtAnyInstantBlocksNobody) {
    const neighbourhood node{make_node_budget, 6, 2, {{"node_timeout", "20ms"}}};
    node[0].start_competing(-1);
    for (int round = 0; round != 20; ++round) {
        node[1].hold_first(0);
        ASSERT_TRUE(eventually([&] { return node[1].hold_first(2) == 0; }));
        node[0].process().stop();
        node[1].use_first(10);
        EXPECT_NE(node[1].use(0), 0);
        node[0].process().resume();
    }
}

TEST(Ledger, AProcessAtItsOwnLimitLeavesItsNeighboursAlone) {
    const neighbourhood node{make_node_budget, 64, 2, endless_patience};
    node[0].use_first(2);
    EXPECT_EQ(node[1].process().call([](node_member& own, std::int64_t) {
        pool_rig small{{{"memory_budget", std::to_string(buffer_size)}}};
        small.use(own.buffer(0));
        return static_cast<std::int64_t>(small.use(own.buffer(1)));
    }),
              2);
    EXPECT_EQ(node[0].entries(), 2);
}

TEST(Ledger, RcacheCountsOnTheNodeButGivesNothingUp) {
    const neighbourhood node{make_node_budget, 4, 2, {{"mpool", "rcache"}}};
    EXPECT_EQ(node[0].use_first(3), 0);
    EXPECT_EQ(node[1].use_first(5), 0);
    EXPECT_EQ(node[0].entries(), 3);
    EXPECT_EQ(node[1].hold_first(2), 1);
}

TEST(Ledger, ReservationsTakeFromNeighbours) {
    const neighbourhood node{make_node_budget, 4, 2, endless_patience};
    node[0].use_first(4);
    const auto reserve = [](node_member& own, std::int64_t buffers) -> std::int64_t {
        return own.rig.owner.budget().reserve(buffers * buffer_size) ? 1 : 0;
    };
    EXPECT_EQ(node[1].process().call(reserve, 5), 0);
    EXPECT_EQ(node[0].entries(), 4);
    EXPECT_EQ(node[1].process().call(reserve, 3), 1);
    EXPECT_EQ(node[0].entries(), 1);
}

TEST(Ledger, WithoutOneGrdmaWorksAlone) {
    testing::internal::CaptureStderr();
    {
        pool_rig rig{{{"node_directory", "/nonexistent"}, {"node_memory_budget", in_pages(3)}}};
        rig.pins.refuse = [&](address_range) { return rig.pins.entries == 2 ? EAGAIN : 0; };
        const mapping memory{4 * page};
        for (const std::size_t first : {0, 1, 2}) EXPECT_NE(rig.use(pages_of(memory, first)), 0);
        EXPECT_EQ(rig.use(memory.pages()), 0);
    }
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

} // namespace
} // namespace moor::test
