// rte/pmix under a real launcher. mpirun fails a job in which a PMIx_Init lacks its PMIx_Finalize.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "test/support/folders.hpp"
#include "test/support/mpi_job.hpp"

namespace moor::test {
namespace {

using namespace testing;

words ring(words steps) {
    steps.insert(steps.begin(), built("test/rte/ring"));
    return steps;
}

/// The program uses the library in the build folder, which has no plug-ins beside it.
outcome launch(const words& steps, std::size_t ranks) {
    return run_mpi({.program = ring(steps),
                    .ranks = ranks,
                    .environment = {{"MOOR_MCA_component_path", built("plugins/.libs")}}});
}

void expect_greetings(const words& steps, std::size_t ranks) {
    const auto result = launch(steps, ranks);
    SCOPED_TRACE(result);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
    for (std::size_t rank = 0; rank < ranks; ++rank) {
        const auto line =
            fmt::format("rank {0} of {1}, {1} on the node, heard from rank {2} of this job\n", rank,
                        ranks, (rank + ranks - 1) % ranks);
        EXPECT_EQ(occurrences(result.out, line), std::count(steps.begin(), steps.end(), "greet"));
    }
}

TEST(Pmix, GivesRanksAndAddresses) {
    expect_greetings({"greet"}, 5);
}

TEST(Pmix, ServesAJobOfOne) {
    expect_greetings({"greet"}, 1);
}

TEST(Pmix, ServesOneMessengerAfterAnother) {
    expect_greetings({"greet", "greet", "greet"}, 3);
}

TEST(Pmix, SharesTheProcessWithOpenMpi) {
    expect_greetings({"mpi-init", "greet", "mpi-barrier", "greet", "mpi-finalize"}, 3);
}

TEST(Pmix, ComesBeforeAndAfterOpenMpi) {
    expect_greetings({"greet", "mpi-init", "mpi-barrier", "mpi-finalize", "greet"}, 3);
}

TEST(Pmix, OutlivesAForkedChild) {
    expect_greetings({"greet", "fork", "greet"}, 2);
}

TEST(Pmix, RefusesARankOutsideTheJob) {
    const auto result = launch({"stranger"}, 2);
    EXPECT_EQ(result.status, 1) << result;
    EXPECT_THAT(result.err, HasSubstr("rank 2: it is not one of this job's 2"));
}

TEST(Pmix, DeclinesWithoutALauncher) {
    const auto result = run({.arguments = ring({"greet"})});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr("no PMIx launcher started this process"));
}

TEST(Pmix, DeclinesWhenTheLauncherIsGone) {
    const auto result = run({.arguments = ring({"greet"}),
                             .environment = {{"PMIX_NAMESPACE", "1"}, {"PMIX_RANK", "0"}}});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr("cannot reach the launcher"));
}

} // namespace
} // namespace moor::test
