// Several NUMA nodes, as one of hwloc's synthetic topologies laid over this machine.
#include <array>
#include <cstdlib>

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <moor/topology.hpp>

#include "test/support/folders.hpp"

namespace moor::test {
namespace {

/// A set of one processor, as sysfs prints it.
std::string mask_of(int processor) {
    auto mask = fmt::format("{:08x}", 1U << (processor % 32));
    for (int word = 0; word < processor / 32; ++word) mask += ",00000000";
    return mask + '\n';
}

/// The nodes that the kernel prefers for these pages, a bit each.
unsigned long preferred_nodes(const mapping& memory) {
    std::array<unsigned long, 16> nodes{};
    int mode = 0;
    EXPECT_EQ(::syscall(SYS_get_mempolicy, &mode, nodes.data(), sizeof nodes * 8,
                        memory.pages().data(), MPOL_F_ADDR),
              0);
    EXPECT_NE(mode, MPOL_BIND) << "a full node would then kill the job";
    return nodes[0];
}

/// Two nodes with a processor and an adapter each. The test runs next to "near".
class TwoNodes : public testing::Test {
protected:
    TwoNodes() {
        ::sched_getaffinity(0, sizeof allowed_, &allowed_);
        cpu_set_t only_here{};
        CPU_SET(here_, &only_here);
        ::sched_setaffinity(0, sizeof only_here, &only_here);

        sysfs_.write("devices/system/node/online", "0-1\n");
        sysfs_.write("class/infiniband/near/device/local_cpus", mask_of(here_));
        sysfs_.write("class/infiniband/far/device/local_cpus", mask_of(here_ + 1));
        sysfs_.write("class/infiniband/software/node_type", "1: CA\n");
        ::setenv("HWLOC_THISSYSTEM", "1", 1);
    }
    ~TwoNodes() override { ::sched_setaffinity(0, sizeof allowed_, &allowed_); }

    /// Only node 0 is sure to exist, so that is the one that pages can be seen to prefer.
    topology with_node_0(std::string_view adapter) {
        const auto layout = fmt::format("numa:2(indexes={}) pu:1(indexes={},{})",
                                        adapter == "near" ? "0,1" : "1,0", here_, here_ + 1);
        ::setenv("HWLOC_SYNTHETIC", layout.c_str(), 1);
        return topology{sysfs_.path().native()};
    }

    temporary_folder sysfs_;
    mapping memory_{1};

private:
    cpu_set_t allowed_{};
    int here_ = ::sched_getcpu();
};

TEST_F(TwoNodes, RanksAdaptersByDistance) {
    auto machine = with_node_0("far");
    EXPECT_LT(machine.distance_to("near"), machine.distance_to("software"));
    EXPECT_LT(machine.distance_to("software"), machine.distance_to("far"));
}

TEST_F(TwoNodes, PlacesPagesByTheAdapter) {
    with_node_0("far").place(memory_, "far");
    EXPECT_EQ(preferred_nodes(memory_), 1);
}

TEST_F(TwoNodes, PlacesPagesByTheProcess) {
    with_node_0("near").place(memory_);
    EXPECT_EQ(preferred_nodes(memory_), 1);
}

TEST_F(TwoNodes, PlacesPagesByTheProcessIfTheAdapterHasNoNode) {
    with_node_0("near").place(memory_, "software");
    EXPECT_EQ(preferred_nodes(memory_), 1);
}

TEST_F(TwoNodes, LeavesPagesAloneWhenOnlyOneIsOnline) {
    sysfs_.write("devices/system/node/online", "0\n");
    auto machine = with_node_0("near");
    machine.place(memory_, "near");
    EXPECT_EQ(preferred_nodes(memory_), 0);
    EXPECT_EQ(machine.distance_to("near"), machine.distance_to("far"));
}

} // namespace
} // namespace moor::test
