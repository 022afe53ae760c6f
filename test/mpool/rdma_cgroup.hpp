#pragma once

#include "test/mpool/neighbour.hpp"

namespace moor::test {

/// The rdma cgroup's cap on objects, with real verbs. It needs root and a device.
std::unique_ptr<shared_limit> make_rdma_cgroup(std::size_t buffers, std::size_t processes);

} // namespace moor::test
