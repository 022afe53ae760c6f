// MPI jobs over shared memory, on any machine.
#include <sched.h>

#include "test/mpi/scenario_job.hpp"
#include "test/support/folders.hpp"

namespace moor::test {
namespace {

using namespace testing;

class Shm : public TestWithParam<scenario_group> {};

TEST_P(Shm, TwoRanks) {
    run_healthy(scenario_job(GetParam().scenarios, 2), "shm");
}

TEST_P(Shm, FiveRanks) {
    run_healthy(scenario_job(GetParam().scenarios, 5), "shm");
}

INSTANTIATE_TEST_SUITE_P(, Shm, all_groups(), PrintToStringParamName());

TEST(ShmJob, NeedsNoLockedMemory) {
    auto job = scenario_job({"greet", "repeated"});
    job.program = after_shell("ulimit -l 0", job.program);
    EXPECT_THAT(run_healthy(job, "shm"), Each(Field(&rank_stats::pinned_peak, 0)));
}

TEST(ShmJob, ConnectsSixteenRanks) {
    run_healthy(scenario_job({"greet"}, 16), "shm");
}

TEST(ShmJob, PrintsNothingByDefault) {
    auto job = scenario_job({"greet"});
    job.settings.clear();
    const auto result = run_mpi(job);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.out + result.err, "greet ok\n");
}

TEST(ShmJob, DeclinesAnotherVersionOfOpenMpi) {
    auto job = scenario_job({"greet"});
    const std::string preload = built("test/mpi/.libs/other_version.so");
    job.program.insert(job.program.begin(), {"env", "LD_PRELOAD=" + preload});
    const auto result = run_mpi(job);
    EXPECT_NE(result.status, 0);
    EXPECT_THAT(result.err, HasSubstr(".x, but this is 3.1.6; use the Open MPI"));
}

TEST(ShmJob, PassesNetpipe) {
    expect_netpipe_passes("shm", 8 << 20);
}

TEST(ShmJob, PassesMpi4py) {
    expect_mpi4py_passes("shm", 3);
}

TEST(SlowPrograms, Spawn) {
    expect_spawning_works(scenario_job({"spawn"}));
}

TEST(Mpirun, SharesACoreThoughOpenMpiCountsEnoughSlots) {
    auto job = scenario_job({"crowded"});
    job.mpirun_options = {"--host", "localhost:2"};
    command confined = command_for(job);
    confined.arguments.insert(confined.arguments.begin(),
                              {"taskset", "--cpu-list", std::to_string(::sched_getcpu())});
    const outcome result = run(confined);
    SCOPED_TRACE(result);
    expect_carried(result, 2, "shm");
}

TEST(SlowPrograms, Hpcc) {
    expect_hpcc_passes("shm", 4, 1000);
}

TEST(SlowPrograms, Scalapack) {
    expect_scalapack_passes("shm", 400);
}

TEST(ShmJob, EndsWhenARankIsKilled) {
    expect_killed_rank_ends_job("shm");
}

} // namespace
} // namespace moor::test
