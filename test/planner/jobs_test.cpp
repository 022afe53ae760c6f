// What the kernel charges to the ranks of MPI jobs, in a guest with no locked-memory limit.
#include <sstream>

#include <fmt/format.h>

#include <moor/param.hpp>

#include "test/mpi/scenario_job.hpp"
#include "test/support/folders.hpp"

namespace moor::test {
namespace {

using namespace testing;

/// The most that any rank ever held.
std::size_t peak_of(mpi_job job) {
    job.settings["transport"] = "verbs";
    job.deadline = std::chrono::minutes{12};
    const std::string spy = built("test/planner/.libs/libspy.so");
    job.program.insert(job.program.begin(), {"env", "LD_PRELOAD=" + spy, "MOOR_TEST_SPY=1"});
    const outcome result = run_mpi(job);
    EXPECT_EQ(result.status, 0) << result;

    std::vector<std::array<std::size_t, 3>> ranks;
    std::istringstream said{without_stats(result.err)};
    for (std::string word; said >> word;) {
        if (word != "spy:") continue;
        for (std::size_t& figure : ranks.emplace_back()) said >> figure;
    }
    EXPECT_EQ(ranks.size(), job.ranks) << result;
    EXPECT_THAT(result.err, Not(HasSubstr("unknown parameter")));
    if (ranks.empty()) return 0;
    const auto [peak, pinned, queues] = std::ranges::max(ranks);
    fmt::print("peak of {}: {} pinned, and {} of queues\n", format_size(peak), format_size(pinned),
               format_size(queues));
    return peak;
}

std::string number_of(const TestParamInfo<std::size_t>& test) {
    return std::to_string(test.param);
}

class Ranks : public TestWithParam<std::size_t> {};
INSTANTIATE_TEST_SUITE_P(, Ranks, Values(2, 16), number_of);

TEST_P(Ranks, ConnectedToAllTheirPeersHoldAtMostAMebibyte) {
    EXPECT_LE(peak_of(scenario_job({"meet"}, GetParam())), 1_MiB);
}

class Kibibytes : public TestWithParam<std::size_t> {};
INSTANTIATE_TEST_SUITE_P(, Kibibytes, Values(256, 1024, 4096, 16'384, 65'536, 1'048'576),
                         number_of);

TEST_P(Kibibytes, OfBudgetAreNeverPassed) {
    const std::size_t budget = GetParam() * 1_KiB;
    const std::size_t peak = peak_of(scenario_job({"sizes", "alltoall", "in-flight"}, 2,
                                                  {{"memory_budget", std::to_string(budget)}}));
    EXPECT_LE(peak, budget);
    EXPECT_GT(peak, std::min(budget / 2, 32_MiB));
}

TEST(PrintedPlan, RunsAJobWithinItsBudget) {
    temporary_folder folder;
    const outcome plan = run({{installed("bin/moor"), "plan", "--budget", "256k", "--ranks", "2"}});
    ASSERT_EQ(plan.status, 0) << plan;
    folder.write(folder.path() / "plan.conf", plan.out);
    EXPECT_THAT(peak_of(scenario_job({"greet", "send-modes"}, 2,
                                     {{"param_files", folder.path() / "plan.conf"}})),
                AllOf(Gt(128_KiB), Le(256_KiB)));
}

} // namespace
} // namespace moor::test
