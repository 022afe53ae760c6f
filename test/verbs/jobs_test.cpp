// MPI jobs through each connection manager. They need an RDMA device.
#include "test/mpi/scenario_job.hpp"

namespace moor::test {
namespace {

using namespace testing;

mpi_job long_job(const std::map<std::string, std::string>& settings) {
    mpi_job job = scenario_job(all_scenarios(), 2, settings);
    job.deadline = std::chrono::minutes{8};
    return job;
}

auto connected_by(const std::string& manager, std::size_t count) {
    return Field("cpc", &rank_stats::cpc, ElementsAre(Pair(manager, count)));
}

class Forced : public TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, Forced, Values("ibcm", "oob", "rdmacm"),
                         [](const auto& test) { return test.param; });

TEST_P(Forced, CarriesAJob) {
    const mpi_job job = long_job({{"transport", "verbs"}, {"cpc", GetParam()}});
    EXPECT_THAT(run_healthy(job, "verbs"), Each(connected_by(GetParam(), 1)));
}

TEST(Iwarp, CarriesAJobWithDefaultSettings) {
    EXPECT_THAT(run_healthy(long_job({{"transport", "verbs"}}), "verbs"),
                Each(connected_by("rdmacm", 1)));
}

TEST(Iwarp, ConnectsEveryPair) {
    const mpi_job job = scenario_job({"greet", "late-receiver"}, 4, {{"transport", "verbs"}});
    EXPECT_THAT(run_healthy(job, "verbs"), Each(connected_by("rdmacm", 3)));
}

void expect_copies_when_nothing_can_be_pinned() {
    const mpi_job job = scenario_job({"send-modes", "in-flight", "windows"}, 2,
                                     {{"transport", "verbs"}, {"mpool_grdma_max_size", "4k"}});
    EXPECT_THAT(run_healthy(job, "verbs"),
                Each(Field("copied", &rank_stats::copied, Gt(48 << 20))));
}

TEST(Roce, CopiesWhenNothingCanBePinned) {
    expect_copies_when_nothing_can_be_pinned();
}

TEST(Iwarp, CopiesWhenNothingCanBePinned) {
    expect_copies_when_nothing_can_be_pinned();
}

/// Ranks 1 and 2 want the same service ID, so one of them cannot listen.
mpi_job with_conflict(const std::string& managers) {
    mpi_job job = scenario_job({"greet"}, 3, {{"transport", "verbs"}});
    if (!managers.empty()) job.settings["cpc"] = managers;
    job.program = after_shell("[ $rank = 0 ] || export MOOR_MCA_cpc_ibcm_port=7471", job.program);
    return job;
}

void expect_one_rank_fell_back(const std::vector<rank_stats>& ranks) {
    const auto both = Field(&rank_stats::cpc, ElementsAre(Pair("ibcm", 1), Pair("oob", 1)));
    EXPECT_THAT(ranks, UnorderedElementsAre(both, both, connected_by("oob", 2)));
}

TEST(Conflict, SendsOneRankToOobSilently) {
    expect_one_rank_fell_back(run_healthy(with_conflict(""), "verbs"));
}

TEST(Conflict, IsMentionedOnceIfIbcmWasAskedFor) {
    const outcome result = run_mpi(with_conflict("ibcm,oob"));
    SCOPED_TRACE(result);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(occurrences(result.err, "Address already in use"), 1);
    EXPECT_THAT(result.err, HasSubstr("cpc_ibcm_port"));
    expect_one_rank_fell_back(parse_stats(result.err));
}

TEST(Conflict, EndsTheJobIfOnlyIbcmIsAllowed) {
    const outcome result = run_mpi(with_conflict("ibcm"));
    SCOPED_TRACE(result);
    EXPECT_FALSE(result.timed_out);
    EXPECT_NE(result.status, 0);
    EXPECT_THAT(result.err, AllOf(HasSubstr("Address already in use"), HasSubstr("cpc_ibcm_port")));
}

} // namespace
} // namespace moor::test
