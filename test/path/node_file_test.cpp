#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <moor/error.hpp>
#include <moor/node_file.hpp>

#include "test/support/folders.hpp"

namespace moor::test {
namespace {

namespace fs = std::filesystem;
using counter = std::atomic<int>;

constexpr auto private_perms = fs::perms::owner_read | fs::perms::owner_write;

struct NodeFile : testing::Test {
    [[nodiscard]] node_file open(unsigned version = 1) const {
        return {{folder.path()}, {"test", version, 8_KiB}};
    }

    temporary_folder folder;
};

TEST_F(NodeFile, StartsAsZerosAndOutlivesItsUsers) {
    EXPECT_EQ(open().as<counter>().exchange(7), 0);
    EXPECT_EQ(open().as<counter>(), 7);
}

TEST_F(NodeFile, IsPrivateWhateverTheUmask) {
    for (const mode_t mask : {0000U, 0777U}) {
        const mode_t before = ::umask(mask);
        const std::string path = open().path();
        ::umask(before);
        EXPECT_EQ(fs::status(path).permissions(), private_perms);
        fs::remove(path);
    }
}

TEST_F(NodeFile, ThoseWhoCreateItAtOnceGetOneFile) {
    for (int round = 0; round < 50; ++round) {
        {
            std::array<std::jthread, 4> openers;
            for (auto& one : openers) one = std::jthread{[&] { ++open().as<counter>(); }};
        }
        ASSERT_EQ(open().as<counter>(), 4);
        fs::remove(open().path());
    }
}

TEST_F(NodeFile, VersionsLiveSideBySide) {
    const node_file first = open(1);
    first.as<counter>() = 7;
    EXPECT_EQ(open(2).as<counter>(), 0);
    EXPECT_TRUE(first.is_current());
}

TEST_F(NodeFile, ReplacesAFileThatItCannotTrust) {
    const std::vector<std::function<void(const fs::path&)>> damages{
        [](const fs::path& file) { fs::resize_file(file, 0); },
        [](const fs::path& file) { fs::resize_file(file, 100); },
        [](const fs::path& file) { fs::resize_file(file, 1_MiB); },
        [](const fs::path& file) { std::fstream{file} << "rubbish"; },
        [](const fs::path& file) {
            fs::permissions(file, fs::perms::others_write, fs::perm_options::add);
        },
        [&](const fs::path& file) { fs::create_hard_link(file, folder.path() / "second name"); },
        [&](const fs::path& file) {
            const node_file other = open(2);
            other.as<counter>() = 7;
            fs::rename(other.path(), file);
        }};
    for (const auto& damage : damages) {
        open().as<counter>() = 7;
        damage(open().path());
        const node_file fresh = open();
        EXPECT_EQ(fresh.as<counter>(), 0);
        EXPECT_EQ(fs::status(fresh.path()).permissions(), private_perms);
    }
}

TEST_F(NodeFile, StaysUsableWhenDeleted) {
    const node_file file = open();
    fs::remove(file.path());
    EXPECT_FALSE(file.is_current());
    EXPECT_EQ(++file.as<counter>(), 1);
}

TEST_F(NodeFile, GoesAroundWhateverTookItsName) {
    const std::string usual = open().path();
    const fs::path victim = folder.write("victim", "");
    fs::remove(usual);
    fs::create_symlink(victim, usual);
    fs::create_directory(usual + ".1");
    ASSERT_EQ(::mkfifo((usual + ".2").c_str(), 0600), 0);
    // Only root can stage another user's file; otherwise it is this user's, and rightly used.
    const fs::path planted = folder.write(usual + ".3", "");
    fs::permissions(planted, private_perms);
    const bool is_foreign = ::chown(planted.c_str(), ::geteuid() + 1, ::getegid()) == 0;

    open().as<counter>() = 7;
    EXPECT_EQ(open().path(), usual + (is_foreign ? ".4" : ".3"));
    EXPECT_EQ(fs::file_size(victim), 0U);

    fs::remove(usual);
    EXPECT_EQ(open().as<counter>(), 7);
}

TEST_F(NodeFile, NamesTheParameterIfTheFolderIsMissing) {
    fs::remove(folder.path());
    EXPECT_THAT([&] { return open(); },
                testing::ThrowsMessage<error>(testing::HasSubstr("node_directory")));
}

} // namespace
} // namespace moor::test
