#include <mutex>

#include <gmock/gmock.h>

#include "test/path/node.hpp"

namespace moor::test {
namespace {

using testing::HasSubstr;

/// No search here needs a query, so each must end at once.
struct job : node {
    using node::node;

    path_result find(const path_destination& destination) {
        return path_finder{owner, guard, source}.find(destination, {}).result.value();
    }

    strand guard{owner.service()};
    std::unique_lock<strand> lock{guard};
};

struct Finder : testing::Test, job {};

TEST_F(Finder, BuildsPathsOnRoceAndOpensNoFile) {
    source.link = link_layer::ethernet;
    source.lid = source.sm_lid = 0;
    path_finder finder{owner, guard, source};
    finder.remember(path_to(7));
    finder.forget({.gid = gid_of(7)});
    finder.port_changed(source);

    const path_result result = find({.gid = gid_of(7), .mtu = IBV_MTU_1024});
    EXPECT_EQ(result.origin, "local");
    EXPECT_EQ(result.path, (path_record{.sgid = source.gid,
                                        .dgid = gid_of(7),
                                        .pkey = 0xffff,
                                        .mtu = IBV_MTU_1024,
                                        .packet_lifetime = 18,
                                        .hop_limit = 64}));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
    EXPECT_TRUE(messages.empty());
}

TEST_F(Finder, WithoutUmadBuildsPathsQuietlyAndKeepsThemOutOfTheCache) {
    source.mtu = IBV_MTU_1024;
    const path_destination peer{.lid = 7, .gid = gid_of(7), .mtu = IBV_MTU_4096};
    EXPECT_EQ(find(peer).path, (path_record{.sgid = source.gid,
                                            .dgid = gid_of(7),
                                            .slid = 1,
                                            .dlid = 7,
                                            .pkey = 0xffff,
                                            .mtu = IBV_MTU_1024,
                                            .packet_lifetime = 18}));
    EXPECT_EQ(find(peer).origin, "local");
    EXPECT_TRUE(messages.empty());
}

TEST_F(Finder, WithoutUmadSaysWhatItCannotBuild) {
    gid_bytes far_away = gid_of(7);
    far_away[7] = 1;
    EXPECT_THAT(find({.lid = 7, .gid = far_away}).failure, HasSubstr("another subnet"));
    EXPECT_THAT(find({.gid = gid_of(7)}).failure,
                testing::AllOf(HasSubstr("from absent0:1 to fe80::7"), HasSubstr("give the LID")));
    EXPECT_THAT(find({}).failure, HasSubstr("neither a LID nor a GID"));
}

TEST_F(Finder, PrefersTheKernelsRouteUntilThePortChanges) {
    path_finder finder{owner, guard, source};
    finder.remember(path_to(9));
    EXPECT_EQ(finder.cached({.gid = gid_of(9)}), path_to(9));
    EXPECT_EQ(find({.lid = 9}).origin, "cache");
    EXPECT_EQ(find({.lid = 9, .mtu = IBV_MTU_512}).path.value().mtu, IBV_MTU_512);

    finder.port_changed(source);
    EXPECT_EQ(find({.lid = 9}).origin, "local");
}

TEST_F(Finder, GivesTheKernelOneTurnForEachLaneUntilItIsDropped) {
    path_finder finder{owner, guard, source};
    for (int round = 0; round < 2; ++round) {
        std::vector<path_search> searches;
        int turns = 0;
        for (std::uint16_t lid = 2; lid < 42; ++lid) {
            searches.push_back(finder.await_turn({.lid = lid}, source.pkey, {}));
            turns += searches.back().result ? 1 : 0;
        }
        // More only if the machine stalls for so long that a lease runs out.
        EXPECT_THAT(turns, testing::AllOf(testing::Ge(4), testing::Le(12)));
    }
}

TEST_F(Finder, KeepsTheCacheFromAnotherPartition) {
    path_finder finder{owner, guard, source};
    finder.remember(path_to(9));
    EXPECT_EQ(finder.await_turn({.lid = 9}, 0x7fff, {}).result.value().path, path_to(9));
    EXPECT_EQ(finder.await_turn({.lid = 9}, 0x8001, {}).result.value().path, std::nullopt);
}

TEST(Selection, SaAloneFailsWithItsReason) {
    job insisting{{{"path", "sa"}}};
    EXPECT_THAT(insisting.find({.lid = 7}).failure, HasSubstr("umad"));
}

TEST(Selection, SaByNameWarnsOnceAndFallsBack) {
    job asking{{{"path", "sa,local"}, {"path_local_service_level", "3"}}};
    for (int count = 0; count < 2; ++count) EXPECT_EQ(asking.find({.lid = 7}).path.value().sl, 3);
    ASSERT_EQ(asking.messages.size(), 1U);
    EXPECT_THAT(asking.messages[0].text, HasSubstr("umad"));
}

TEST(PathRecord, SurvivesTheWireFormat) {
    const node here;
    for (std::uint16_t lid = 1; lid < 0xc000; lid += 97) {
        EXPECT_EQ(path_record::from(here.path_to(lid).to_path_data().path), here.path_to(lid));
    }
}

TEST(PathRecord, ReadsTheRouteOfLibrdmacm) {
    ibv_sa_path_rec route{};
    route.dlid = htobe16(0x102);
    route.pkey = htobe16(0x8001);
    route.flow_label = htobe32(0x12345);
    route.mtu = IBV_MTU_2048;
    EXPECT_EQ(
        path_record::from(route),
        (path_record{.dlid = 0x102, .pkey = 0x8001, .mtu = IBV_MTU_2048, .flow_label = 0x12345}));
}

} // namespace
} // namespace moor::test
