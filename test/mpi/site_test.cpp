// Jobs on nodes that are less than ideal.
#include <thread>

#include <sys/syscall.h>

#include "test/mpi/scenario_job.hpp"
#include "test/mpool/restrictions.hpp"
#include "test/verbs/guest.hpp"

namespace moor::test {
namespace {

using namespace testing;

TEST(Container, ThatForbidsReadingOtherProcessesChangesNothing) {
    // The filter stays with this thread and what it starts.
    std::jthread{[] {
        for (const unsigned call : {SYS_process_vm_readv, SYS_process_vm_writev, SYS_ptrace}) {
            deny(call);
        }
        run_healthy(scenario_job({"sizes", "windows"}), "shm");
    }};
}

TEST(Node, WithAPortThatIsDownSaysSoOnlyIfAskedForThatPort) {
    const guest_change unplugged{"ip link set rdma1 down", "ip link set rdma1 up"};
    run_healthy(scenario_job({"greet"}), "shm");

    const outcome asked = run_mpi(scenario_job(
        {"greet"}, 3, {{"transport", "verbs,shm"}, {"transport_verbs_if_include", "rxe1"}}));
    EXPECT_EQ(asked.status, 0) << asked;
    EXPECT_EQ(occurrences(asked.err, "rxe1:1: its state is"), 1) << asked;
}

TEST(Node, WithItsSharedMemoryFolderFullStillRunsJobs) {
    const guest_change full{
        "mount -t tmpfs -o size=4k tiny /dev/shm; head -c 4096 /dev/zero >/dev/shm/filler",
        "umount /dev/shm"};
    run_healthy(scenario_job({"sizes"}), "shm");
}

} // namespace
} // namespace moor::test
