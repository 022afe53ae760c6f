#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <moor/path_cache.hpp>

#include "test/path/node.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;

struct Cache : testing::Test, node {
    /// What a process that starts now on `port` finds.
    std::optional<path_record> found_from(const path_source& port, std::uint16_t lid) {
        return path_cache{owner, port}.find({.lid = lid});
    }

    void fill(std::uint16_t last) {
        for (std::uint16_t lid = 2; lid <= last; ++lid) cache.store(path_to(lid));
    }

    /// Whatever it finds must be right.
    int count_hits(std::uint16_t last) {
        const path_cache fresh{owner, source};
        int hits = 0;
        for (std::uint16_t lid = 2; lid <= last; ++lid) {
            if (const auto path = fresh.find({.lid = lid})) {
                EXPECT_EQ(*path, path_to(lid));
                ++hits;
            }
        }
        return hits;
    }

    path_cache cache{owner, source};
};

TEST_F(Cache, FindsAPathByLidByGidOrByBoth) {
    cache.store(path_to(7));
    EXPECT_EQ(found_from(source, 7), path_to(7));
    EXPECT_EQ(cache.find({.gid = gid_of(7)}), path_to(7));
    EXPECT_EQ(cache.find({.lid = 7, .gid = gid_of(7)}), path_to(7));
    EXPECT_FALSE(cache.find({.lid = 8}));
}

TEST_F(Cache, MissesAPeerWhoseLidChanged) {
    cache.store(path_to(7));
    EXPECT_FALSE(cache.find({.lid = 8, .gid = gid_of(7)}));
    EXPECT_FALSE(cache.find({.lid = 7, .gid = gid_of(8)}));
}

TEST_F(Cache, KeepsARoutedPathOnlyUnderItsGid) {
    path_record routed = path_to(7);
    routed.dgid[7] = 1;
    cache.store(routed);
    EXPECT_EQ(cache.find({.lid = 300, .gid = routed.dgid}), routed);
    EXPECT_FALSE(cache.find({.lid = 7}));
}

TEST_F(Cache, ForgetsUnderBothNames) {
    fill(8);
    cache.forget({.gid = gid_of(7)});
    EXPECT_FALSE(cache.find({.gid = gid_of(7)}));
    EXPECT_EQ(count_hits(8), 6);
}

TEST_F(Cache, KeepsPortsPartitionsAndFabricsApart) {
    cache.store(path_to(7));
    std::vector<path_source> others(3, source);
    others[0].gid = gid_of(2);
    others[1].pkey = 0x8001;
    others[2].gid[7] = 1;
    for (const path_source& other : others) {
        path_cache{owner, other}.store(path_to(8));
        EXPECT_FALSE(found_from(other, 7));
        EXPECT_FALSE(found_from(other, 8));
    }
    EXPECT_EQ(found_from(source, 7), path_to(7));
}

TEST_F(Cache, IsDroppedForGoodWhenTheLidOrTheManagerChanges) {
    for (const auto field : {&path_source::lid, &path_source::sm_lid}) {
        cache.store(path_to(7));
        ASSERT_TRUE(found_from(source, 7));
        path_source changed = source;
        ++(changed.*field);
        EXPECT_FALSE(found_from(changed, 7));
        EXPECT_FALSE(found_from(source, 7));
    }
}

TEST_F(Cache, OneProcessDropsThePortForAll) {
    cache.store(path_to(7));
    path_cache{owner, source}.drop_port();
    EXPECT_FALSE(cache.find({.lid = 7}));
}

TEST_F(Cache, ExpiresByEachReadersSetting) {
    cache.store(path_to(7));
    context hasty{
        {.settings = {{"node_directory", folder.path()}, {"path_base_cache_lifetime", "20ms"}}}};
    std::this_thread::sleep_for(25ms);
    EXPECT_FALSE(path_cache(hasty, source).find({.lid = 7}));
    EXPECT_TRUE(cache.find({.lid = 7}));
}

TEST_F(Cache, AnAbsenceCountsOnlyForThoseWhoWaited) {
    const auto before = path_cache::clock::now();
    cache.store_absence({.lid = 8, .gid = gid_of(7)});
    EXPECT_TRUE(cache.absent_since({.lid = 8, .gid = gid_of(7)}, before));
    EXPECT_FALSE(cache.absent_since({.lid = 8, .gid = gid_of(7)}, path_cache::clock::now() + 1ns));
    EXPECT_FALSE(cache.absent_since({.lid = 7, .gid = gid_of(7)}, before));
}

TEST_F(Cache, HoldsALargeFabricAndThenKeepsTheNewest) {
    fill(4097);
    EXPECT_GE(count_hits(4097), 4080);
    fill(40000);
    EXPECT_GE(count_hits(40000), 7000);
    EXPECT_EQ(cache.find({.lid = 40000}), path_to(40000));
}

TEST_F(Cache, RejoinsTheNodeAfterItsFileIsDeletedOrEmptied) {
    std::filesystem::remove(cache_file());
    cache.refresh();
    cache.store(path_to(7));
    EXPECT_TRUE(found_from(source, 7));

    std::filesystem::resize_file(cache_file(), 0);
    cache.refresh();
    cache.store(path_to(8));
    EXPECT_TRUE(found_from(source, 8));
    EXPECT_TRUE(messages.empty());
}

TEST_F(Cache, WorksAloneAndSaysSoIfItsFolderIsGone) {
    std::filesystem::remove_all(folder.path());
    cache.refresh();
    cache.store(path_to(7));
    EXPECT_EQ(cache.find({.lid = 7}), path_to(7));
    ASSERT_EQ(messages.size(), 1U);
    EXPECT_THAT(messages[0].text, testing::HasSubstr("node_directory"));
}

TEST_F(Cache, RandomDamageNeverGivesAWrongPath) {
    std::mt19937 random{4}; // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable
    fill(2000);
    const auto size = std::filesystem::file_size(cache_file());
    for (const int damaged_bytes : {1000, 10000, 100000}) {
        std::fstream file{cache_file()};
        for (int done = 0; done < damaged_bytes; ++done) {
            const auto at = std::uniform_int_distribution{node_file::header_size, size - 1}(random);
            file.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(random()));
        }
        file.close();
        EXPECT_LT(count_hits(2000), 1999);
        cache.drop_port();
        fill(2000);
        EXPECT_EQ(count_hits(2000), 1999);
    }
}

TEST_F(Cache, WritersStoppedOrKilledAtAnyInstantHarmNobody) {
    for (int round = 0; round < 20; ++round) {
        std::array<pid_t, 2> writers{};
        for (pid_t& writer : writers) {
            writer = ::fork();
            ASSERT_GE(writer, 0);
            if (writer != 0) continue;
            ::alarm(10); // Should this test die first.
            for (;;) fill(20000);
        }
        count_hits(20000);
        for (const int signal : {SIGSTOP, SIGKILL}) {
            for (const pid_t writer : writers) {
                ::kill(writer, signal);
                ::waitpid(writer, nullptr, WUNTRACED);
            }
            fill(100);
            EXPECT_EQ(count_hits(100), 99);
        }
    }
}

} // namespace
} // namespace moor::test
