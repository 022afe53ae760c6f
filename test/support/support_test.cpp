// Other tests trust these helpers to notice failure.
#include <gmock/gmock.h>

#include "test/support/folders.hpp"
#include "test/support/process.hpp"
#include "test/support/stats.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Pair;

TEST(Process, CapturesStatusAndBothStreams) {
    const auto result = run({.arguments = {"sh", "-c", "echo $WORD$HOME; echo err >&2; exit 3"},
                             .environment = {{"WORD", "a; b"}, {"HOME", std::nullopt}}});
    EXPECT_EQ(result.status, 3);
    EXPECT_EQ(result.out, "a; b\n");
    EXPECT_EQ(result.err, "err\n");
}

TEST(Process, ReportsASignal) {
    EXPECT_EQ(run({.arguments = {"sh", "-c", "kill -9 $$"}}).status, 137);
}

TEST(Process, EndsAtTheDeadline) {
    const auto result = run({.arguments = {"sleep", "600"}, .deadline = 20ms});
    EXPECT_TRUE(result.timed_out);
    EXPECT_NE(result.status, 0);
}

TEST(TemporaryFolder, GoesAwayWithItsFiles) {
    std::filesystem::path where;
    {
        temporary_folder folder;
        folder.write("a/b", "text");
        where = folder.path();
        EXPECT_EQ(run({.arguments = {"cat", "a/b"}, .folder = where}).out, "text");
    }
    EXPECT_FALSE(exists(where));
}

TEST(Stats, AreParsedInOrderOfRank) {
    const std::string text =
        "moor: rank=1 transport=verbs cpc=ibcm:2,oob:1 mpool=grdma memory=uffd hits=912 "
        "misses=40 evictions=31 copied=1048576 pinned_peak=2031616\n"
        "moor: a warning\n"
        "moor: rank=0 transport=shm cpc=none mpool=none memory=none hits=0 misses=0 "
        "evictions=0 copied=0 pinned_peak=0\n";
    const auto stats = parse_stats(text);
    ASSERT_EQ(stats.size(), 2);
    EXPECT_TRUE(stats[0].cpc.empty());
    EXPECT_THAT(stats[1].cpc, ElementsAre(Pair("ibcm", 2), Pair("oob", 1)));
    EXPECT_EQ(stats[1].pinned_peak, 2031616);
    EXPECT_EQ(without_stats(text), "moor: a warning\n");
    EXPECT_THROW(parse_stats("moor: rank=0 transport=shm"), std::runtime_error);
}

} // namespace
} // namespace moor::test
