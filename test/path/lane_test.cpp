#include <set>

#include <gmock/gmock.h>

#include <moor/lane.hpp>

namespace moor {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

auto within(milliseconds least, milliseconds most) {
    return testing::AllOf(testing::Ge(least), testing::Le(most));
}

struct Lane : testing::Test {
    /// Lets time pass until the lane can be taken, and takes it.
    milliseconds wait_and_take() {
        for (milliseconds waited{};; ++waited, now += 1ms) {
            if (const auto taken = rules.take(lane, now)) {
                held = *taken;
                return waited;
            }
        }
    }

    lane_rules rules{100ms, 800ms};
    path_cache::lane lane{0};
    lane_rules::time_point now{std::chrono::years{50}};
    lane_lease held{};
};

TEST_F(Lane, LeasesDoubleWhileNobodyAnswers) {
    EXPECT_EQ(wait_and_take(), 0ms);
    for (const milliseconds most : {100ms, 200ms, 400ms, 800ms, 800ms}) {
        EXPECT_THAT(wait_and_take(), within(most / 2, most));
    }
}

TEST_F(Lane, LeasesAreJittered) {
    std::set<milliseconds> waits;
    for (int round = 0; round < 100; ++round) waits.insert(wait_and_take());
    EXPECT_GT(waits.size(), 30U);
}

TEST_F(Lane, AQuickAnswerFreesItAndEndsTheBackOff) {
    for (int round = 0; round < 5; ++round) wait_and_take();
    rules.release(lane, held, now);
    EXPECT_EQ(wait_and_take(), 0ms);
    EXPECT_THAT(wait_and_take(), within(50ms, 100ms));
}

TEST_F(Lane, ASlowAnswerMakesTheNextLeaseLonger) {
    wait_and_take();
    now += 90ms;
    rules.release(lane, held, now);
    EXPECT_EQ(wait_and_take(), 0ms);
    EXPECT_THAT(wait_and_take(), within(180ms, 400ms));
}

TEST_F(Lane, OneWhoLostItsLeaseCannotFreeTheNext) {
    wait_and_take();
    const lane_lease lost = held;
    wait_and_take();
    rules.release(lane, lost, now);
    EXPECT_FALSE(rules.take(lane, now));
}

TEST_F(Lane, NeitherDamageNorAClockSetBackClosesItForLong) {
    wait_and_take();
    now -= 1h;
    EXPECT_EQ(wait_and_take(), 0ms);
    lane = ~std::uint64_t{};
    EXPECT_EQ(wait_and_take(), 0ms);
}

} // namespace
} // namespace moor
