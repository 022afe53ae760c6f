#pragma once

#include <string>

namespace moor::shm {

/// Equal for two processes only if they can hand each other shared memory, and their launcher
/// takes them for one node: the same boot, host name, network namespace and user.
std::string node_identity();

} // namespace moor::shm
