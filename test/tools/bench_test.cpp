#include <nlohmann/json.hpp>

#include "test/support/mpi_job.hpp"
#include "test/tools/installed_tree.hpp"

namespace moor::test {
namespace {

using namespace testing;

class Bench : public installed_tree {};

nlohmann::json figures_of(const outcome& result) {
    EXPECT_THAT(result, prints(_));
    auto found = nlohmann::json::parse(result.out);
    for (const char* const cost :
         {"connection_seconds", "atomic_seconds", "cache_hit_seconds", "cache_miss_seconds"}) {
        EXPECT_GT(found.at(cost), 0) << cost;
    }
    return found;
}

TEST_F(Bench, NeedsNoLauncher) {
    const auto found = figures_of(moor({"bench", "--time", "1ms", "--sizes", "3,2m", "--json"}));
    EXPECT_EQ(found.at("transport"), "shm");
    EXPECT_TRUE(found.at("partner_rank").is_null());
    EXPECT_TRUE(found.at("pin_seconds").is_null());
    const auto& sizes = found.at("sizes");
    ASSERT_EQ(sizes.size(), 2);
    EXPECT_GT(sizes[0].at("latency_seconds"), 0);
    EXPECT_DOUBLE_EQ(sizes[0].at("bytes_per_second").get<double>(),
                     3 * sizes[0].at("messages_per_second").get<double>());
    EXPECT_EQ(sizes[1].at("bytes"), 2 << 20);
    EXPECT_TRUE(sizes[1].at("latency_seconds").is_null());
    EXPECT_GT(sizes[1].at("get_seconds"), 0);
}

TEST_F(Bench, PairsTheFirstRankWithTheLast) {
    const auto result =
        run_mpi({.program = {installed("bin/moor"), "bench", "--time", "1ms", "--sizes", "1k"},
                 .ranks = 3});
    EXPECT_THAT(result, prints(AllOf(StartsWith("Ranks 0 and 2, over shm\n"),
                                     ContainsRegex("1 KiB +[0-9.]+ [nmu]s +[0-9.]+ .?/s"))));
    EXPECT_EQ(occurrences(result.out, "LATENCY"), 1);
}

TEST_F(Bench, RefusesBadSizes) {
    EXPECT_THAT(moor({"bench", "--sizes", "8,huge"}), refuses("--sizes", "huge"));
    EXPECT_THAT(moor({"bench", "--sizes", "0"}), refuses("--sizes"));
    EXPECT_THAT(moor({"bench", "--sizes", "2g"}), refuses("--sizes"));
}

TEST_F(Bench, SaysOnceWhyItCannotStart) {
    const outcome result = moor({"bench", "--mca", "transport", "^shm,verbs"});
    EXPECT_THAT(result, refuses("no transport is left"));
    EXPECT_EQ(occurrences(result.err, "moor: "), 1);
}

TEST(BenchOnAdapter, TimesThePin) {
    const auto found =
        figures_of(run({.arguments = {installed("bin/moor"), "bench", "--mca", "transport", "verbs",
                                      "--time", "1ms", "--sizes", "100k", "--json"},
                        .deadline = std::chrono::minutes{3}}));
    EXPECT_EQ(found.at("transport"), "verbs");
    EXPECT_GT(found.at("pin_seconds"), 0);
}

} // namespace
} // namespace moor::test
