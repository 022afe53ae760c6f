// `moor path` for an ordinary user on Soft-RoCE. Runs in contrib/rdma-vm.
#include <gmock/gmock.h>

#include "test/support/folders.hpp"
#include "test/support/process.hpp"

namespace moor::test {
namespace {

using testing::HasSubstr;

TEST(Roce, BuildsPathsWithThePortsMtuAndLeavesNoFile) {
    const temporary_folder folder;
    const outcome result = run({.arguments = {built("tools/moor"), "path", "192.0.2.7"},
                                .environment = {{"MOOR_MCA_node_directory", folder.path()}}});
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_THAT(result.out, testing::StartsWith("dlid=0 dgid=::ffff:192.0.2.7 sl=0 mtu=4096 "));
    EXPECT_EQ(result.err, "");
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(Roce, RefusesALid) {
    const outcome result = run({.arguments = {built("tools/moor"), "path", "7"}});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr("Ethernet has no LIDs"));
}

} // namespace
} // namespace moor::test
