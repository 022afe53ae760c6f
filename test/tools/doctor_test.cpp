#include "test/support/mpi_job.hpp"
#include "test/tools/installed_tree.hpp"

namespace moor::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using Doctor = installed_tree;
using Adapter = installed_tree; // In the guest, under a limit of 2 MiB.

/// Matches a run with this status and no message, whose report has these parts however it wraps.
template <class... Parts>
auto reports(int status, const Parts&... parts) {
    const auto unwrapped = [](const outcome& result) {
        std::string text;
        std::istringstream report{result.out};
        for (std::string word; report >> word;) text += word + ' ';
        return text;
    };
    return AllOf(testing::Field(&outcome::status, status), testing::Field(&outcome::err, ""),
                 testing::ResultOf(unwrapped, AllOf(HasSubstr(parts)...)));
}

TEST_F(Doctor, PassesAHealthyNodeAndLeavesNothing) {
    environment["MOOR_MCA_node_directory"] = home;
    const outcome result = moor({"doctor", "--mca", "stats", "1"});
    EXPECT_THAT(result, reports(0, "ok shm starts", "stats = true", "No problems"));
    EXPECT_THAT(result.out, Not(HasSubstr("\033")));
    EXPECT_TRUE(std::filesystem::is_empty(home));
    EXPECT_THAT(moor({"doctor", "--json"}), reports(0, "\"ok\": true"));
}

TEST_F(Doctor, GoesOnAfterABadFile) {
    folder.write(home / ".moor/mca-params.conf", "\nmemory_budget = lots");
    EXPECT_THAT(moor({"doctor"}),
                reports(1, "problem bad value", "mca-params.conf:2", "Fix:", "shm starts"));
}

TEST_F(Doctor, TellsProblemsFromWarnings) {
    const auto with = [&](const std::string& name, const std::string& value) {
        return moor({"doctor", "--mca", name, value});
    };
    EXPECT_THAT(with("statz", "1"), reports(0, "Did you mean stats?", "warning"));
    EXPECT_THAT(with("node_directory", "/absent"), reports(0, "cannot write in"));
    EXPECT_THAT(with("memory", "host"), reports(0, "No memory monitor works"));
    EXPECT_THAT(with("cpc", "obb"), reports(1, "Did you mean oob?"));
    EXPECT_THAT(with("transport", "^shm,verbs"), reports(1, "problem No transport starts"));
    folder.write(prefix / "lib/moor/mca_mpool_old.so", "junk");
    EXPECT_THAT(moor({"doctor"}), reports(0, "warning Skipped", "mca_mpool_old.so"));
}

TEST_F(Doctor, GroupsTheLimitsOfAJobsRanks) {
    const std::string limit =
        "if [ $rank = 2 ]; then ulimit -l 32; export MOOR_MCA_stats=maybe; "
        "else ulimit -l 64; fi";
    const outcome result =
        run_mpi({.program = after_shell(limit, {installed("bin/moor"), "doctor"}),
                 .ranks = 4,
                 .mpirun_options = {"--quiet"}});
    EXPECT_THAT(result, reports(1, "4 ranks on 1 node", "Ranks 0-1, 3 on", "hard limit 64 KiB",
                                "problem Rank 2 on", "hard limit 32 KiB"));
    EXPECT_EQ(occurrences(result.out, "shm starts"), 1);
}

TEST_F(Adapter, DoctorNamesThePortsManagersAndTheLowLimit) {
    EXPECT_THAT(moor({"doctor"}), reports(0, "rxe0:1 (RoCE) is active", "192.0.2.1",
                                          "connects through ibcm, or else oob, or else rdmacm",
                                          "warning Locked memory", "LimitMEMLOCK"));
}

TEST_F(Adapter, DoctorFailsOnlyIfTheAdapterIsWantedAndUnusable) {
    const std::string doctor = "ulimit -l 40; moor doctor";
    EXPECT_THAT(shell(doctor), reports(1, "verbs does not start", "across nodes will fail"));
    EXPECT_THAT(shell(doctor + " --mca transport shm"), reports(0, "No problems"));
}

/// Runs doctor in the guest, as root, while a fault lasts.
outcome doctor_with(const std::string& fault, const std::string& mending,
                    const std::string& wrapper = "") {
    const std::string script = "test -e /sys/class/net/rdma0; PATH=$PATH:/usr/sbin; trap '" +
                               mending + "' EXIT; " + fault + "; " + wrapper + " \"$0\" doctor";
    return run({.arguments = {"sh", "-ec", script, installed("bin/moor")},
                .environment = {{"MOOR_MCA_component_path", std::nullopt}}});
}

TEST(GuestFaults, DoctorNamesAFileThatMayNotBeOpened) {
    const auto without = [](const std::string& file) {
        return doctor_with("chmod 0 " + file, "chmod 666 " + file,
                           "setpriv --bounding-set=-dac_override");
    };
    EXPECT_THAT(without("/dev/infiniband/uverbs0"),
                reports(1, "chmod 666 /dev/infiniband/uverbs0", "opening it: Permission denied"));
    EXPECT_THAT(without("/dev/infiniband/rdma_cm"),
                reports(0, "connects through oob", "rdma_ucm): Permission denied"));
}

TEST(GuestFaults, DoctorNamesTheCgroupThatLeavesNoQueues) {
    EXPECT_THAT(doctor_with("cd /sys/fs/cgroup; echo +rdma +memory >cgroup.subtree_control;"
                            "mkdir tight; echo 200m >tight/memory.max;"
                            "echo rxe0 hca_object=3 >tight/rdma.max; echo $$ >tight/cgroup.procs",
                            ":"),
                reports(1, "memory cgroup allows 200 MiB", "Raise it in /sys/fs/cgroup/tight/rdma",
                        "verbs does not start"));
}

TEST(GuestFaults, DoctorNamesAPortThatIsDown) {
    EXPECT_THAT(doctor_with("ip link set rdma0 down", "ip link set rdma0 up"),
                reports(1, "rxe0:1 (RoCE) is down", "check its cable", "across nodes will fail"));
}

TEST(GuestIwarp, DoctorSaysWhyOnlyOneManagerListens) {
    EXPECT_THAT(doctor_with(":", ":"),
                reports(0, "siw0:1 (iWARP) is active", "connects through rdmacm note",
                        "iWARP has no InfiniBand CM", "No problems"));
}

} // namespace
} // namespace moor::test
