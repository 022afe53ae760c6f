// The planner, which needs no device.
#include <cmath>
#include <map>
#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <moor/error.hpp>
#include <moor/planner.hpp>

namespace moor::test {
namespace {

using namespace testing;

/// Spread evenly over the powers of two from `least` to `most`.
std::size_t any_between(std::mt19937_64& random, std::size_t least, std::size_t most) {
    std::uniform_real_distribution<double> exponent{std::log2(least), std::log2(most + 1)};
    return std::clamp(static_cast<std::size_t>(std::exp2(exponent(random))), least, most);
}

device_profile any_device(std::mt19937_64& random) {
    device_profile device{.strict_credits = random() % 4 == 0};
    if (random() % 2 == 0) return device;
    const auto ring = [&](std::uint32_t entries, std::size_t fewest) {
        return ring_profile{static_cast<std::uint32_t>(any_between(random, fewest, 1U << 22U)),
                            entries, page_size() * any_between(random, 1, 5)};
    };
    device.completions = ring(127, 31);
    device.receives = ring(127, 15);
    device.sends = ring(31, 7);
    return device;
}

void expect_sound(const queue_demand& demand, const queue_plan& plan) {
    for (const growth each : {plan.receive_buffers, plan.send_buffers, plan.credits}) {
        EXPECT_GE(each.first, 2);
        EXPECT_LE(each.first, each.most);
    }
    EXPECT_LE(plan.fixed.total(), plan.grown.total());
    EXPECT_GE(plan.grown.buffers,
              (plan.receive_buffers.most + plan.send_buffers.most) * plan.buffer_stride());
    EXPECT_GE(plan.queue_pairs, 2);
    EXPECT_GE(plan.most_connections, plan.grown_connections);
    EXPECT_GE(plan.grown_connections, plan.queue_pairs);

    EXPECT_GE(plan.completions.first, plan.receive_buffers.first + 14);
    EXPECT_GE(plan.completions.most, plan.receive_buffers.most + 14);
    EXPECT_LE(plan.completions.most, demand.device.completions.most_entries);
    EXPECT_LE(plan.receive_buffers.most, demand.device.receives.most_entries);
    EXPECT_LE(plan.send_depth, demand.device.sends.most_entries);
    EXPECT_LT(plan.credits.first + control_messages, plan.receive_buffers.first);
    if (demand.device.strict_credits) {
        EXPECT_LE(plan.grown_connections * (plan.credits.most + control_messages),
                  plan.receive_buffers.most);
    }
}

TEST(Plans, FitTheirBudgetForUpToAMillionRanks) {
    std::mt19937_64 random{5};
    for (int round = 0; round < 50'000 && !HasFailure(); ++round) {
        const queue_demand demand{any_between(random, 256_KiB, 1U << 31U),
                                  any_between(random, 1, 999'999), any_device(random)};
        SCOPED_TRACE(round);
        const queue_plan plan = plan_queues(demand);
        expect_sound(demand, plan);
        EXPECT_LE(plan.grown.total(), demand.budget / 3 * 2);
        EXPECT_LE(plan.fixed.total(), 1_MiB);
    }
}

TEST(Plans, HoldWhenTheirSettingsAreFedBack) {
    std::mt19937_64 random{6};
    const std::size_t least = plan_queues({}).grown.total();
    for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
        queue_demand demand{any_between(random, least, 1U << 31U), any_between(random, 1, 999'999)};
        SCOPED_TRACE(round);
        const queue_plan plan = plan_queues(demand);
        demand.obey(settings_for(plan));
        const queue_plan again = plan_queues(demand);
        expect_sound(demand, again);
        EXPECT_TRUE(plan.fits(demand.budget) && again.fits(demand.budget));
        EXPECT_EQ(again.buffer_size, plan.buffer_size);
        EXPECT_EQ(again.receive_buffers, plan.receive_buffers);
        EXPECT_EQ(again.credits.most, plan.credits.most);
    }
}

TEST(Plans, ThatDoNotFitNameExactlyTheSmallestBudget) {
    std::mt19937_64 random{7};
    for (int round = 0; round < 5'000 && !HasFailure(); ++round) {
        queue_demand demand{0, any_between(random, 1, 999'999), {random() % 4 == 0}};
        if (random() % 2 == 0) {
            demand.obey({0, fmt::format("S,{},{}", any_between(random, 384, 1_MiB),
                                        any_between(random, 14, 4096))});
        } else if (random() % 2 == 0) {
            demand.completions = static_cast<std::uint32_t>(any_between(random, 32, 1U << 22U));
        }
        SCOPED_TRACE(round);
        const std::size_t least = plan_queues(demand).grown.total();
        for (const std::size_t budget : {least - 1, least, any_between(random, least, 9 * least)}) {
            demand.budget = budget;
            EXPECT_EQ(plan_queues(demand).fits(budget), budget >= least);
        }
    }
}

TEST(Plans, TakeNoMoreAtFirstForALargerJob) {
    const auto fixed = [](std::size_t peers) {
        return plan_queues({size_limit::unlimited, peers}).fixed.total();
    };
    EXPECT_EQ(fixed(999'999), fixed(999));
}

TEST(Plans, FollowWhatTheDevicesQueuesCost) {
    queue_demand demand{2_MiB, 999};
    const queue_plan typical = plan_queues(demand);
    demand.device.sends = {.measured_entries = typical.send_depth, .measured_bytes = 64_KiB};
    const queue_plan costly = plan_queues(demand);
    EXPECT_EQ(costly.queue_pair_bytes, 64_KiB);
    EXPECT_LT(4 * costly.most_connections, typical.most_connections);
}

TEST(Plans, GiveIwarpBuffersForEveryCreditOfSixteenRanksIn2MiB) {
    const queue_plan plan = plan_queues({2_MiB, 15, {.strict_credits = true}});
    EXPECT_LE(15 * (plan.credits.first + control_messages), plan.receive_buffers.first);
}

queue_plan plan_with(const queue_params& chosen, std::size_t peers = 15) {
    queue_demand demand{4096_MiB, peers};
    demand.obey(chosen);
    return plan_queues(demand);
}

template <class... Parts>
auto is_refused(const Parts&... parts) {
    return Throws<error>(AllOf(Property(&error::code, status::bad_parameter),
                               Property(&error::what, AllOf(HasSubstr(parts)...))));
}

TEST(Choices, ACompletionQueueKeepsItsSizeAndLeavesHalfToSends) {
    for (const std::uint32_t entries : {smallest_completion_queue, 100U, 1500U, 1U << 20U}) {
        const queue_plan plan = plan_with({static_cast<int>(entries), ""});
        EXPECT_EQ(plan.completions, (growth{entries, entries}));
        EXPECT_LE(plan.receive_buffers.most, entries / 2);
        EXPECT_GT(plan.buffer_size, 16_KiB);
    }
}

TEST(Choices, ReceiveQueuesKeepTheirBytes) {
    const queue_plan shared = plan_with({0, "S,65536,256,192,32,100"});
    EXPECT_EQ(shared.buffer_size, 65'536);
    EXPECT_EQ(shared.receive_buffers, (growth{100, 256}));
    EXPECT_EQ(shared.credits.most, 32);
    EXPECT_EQ(plan_with({0, "P,4096,20"}).receive_buffers, (growth{20, 15 * 20}));
    EXPECT_EQ(plan_with({0, "P,128,256,192,128:S,2048,1024,1008,64:S,65536,1024,1008,64"}, 64)
                  .receive_buffers.most,
              32 + 32 + 1024);
}

TEST(Choices, ThatCouldOverrunShowTheArithmetic) {
    EXPECT_THAT(
        [] {
            plan_with({100, "S,4096,256"});
        },
        is_refused("256 receives + 16 sends = 272", "cq_size is 100"));
    EXPECT_THAT([] { plan_with({8, ""}); }, is_refused("cq_size is 8", "= 32 entries"));
    EXPECT_THAT([] { plan_with({0, "S,128,256"}); }, is_refused("of 128 bytes", "at least"));
    EXPECT_THAT([] { plan_with({0, "S,4096,3"}); }, is_refused("3 buffers", "at least 8"));
}

TEST(ReceiveQueues, ReadAsOpenMpiReadsThem) {
    EXPECT_THAT(parse_receive_queues("P,128,256,192,128:S,2048,1024,1008,64:X,4096,,,,7"),
                ElementsAre(receive_queue{true, 128, 256, 256, 256},
                            receive_queue{false, 2048, 1024, 256, 64},
                            receive_queue{false, 4096, 256, 7, 0}));
    EXPECT_THAT(parse_receive_queues(" \t"), IsEmpty());
}

TEST(ReceiveQueues, MayBeTypedLoosely) {
    EXPECT_EQ(parse_receive_queues(" p, 128 ,64 : s,64K,32:\r"),
              parse_receive_queues("P,128,64:S,65536,32"));
}

TEST(ReceiveQueues, NameTheFieldAtFault) {
    const std::map<std::string, std::string> faults{{"Q,128,4", "P, S or X"},
                                                    {"S,128", "missing"},
                                                    {"S,,4", "missing"},
                                                    {"S,big,4", "SIZE is"},
                                                    {"S,128,-4", "BUFFERS is"},
                                                    {"S,128,4.5", "BUFFERS is"},
                                                    {"S,128,4,4", "LOW is"},
                                                    {"S,128,4,2,1,5", "FIRST is"},
                                                    {"P,128,4,2,0", "WINDOW is"},
                                                    {"P,1,2,1,1,1,1", "too many"},
                                                    {"S,128,4;S,256,4", "BUFFERS"},
                                                    {"S,99999999999999999999,4", "SIZE is"},
                                                    {":", "no queue"},
                                                    {std::string(1025, ':'), "may have 1024"}};
    for (const auto& fault : faults) {
        EXPECT_THAT([&] { parse_receive_queues(fault.first); },
                    is_refused("transport_verbs_receive_queues", fault.second))
            << fault.first;
    }
}

} // namespace
} // namespace moor::test
