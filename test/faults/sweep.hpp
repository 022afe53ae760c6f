// Runs a workload once for each call in it that can fail, each time in a process of its own.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <moor/setting.hpp>

#include "test/faults/injector.hpp"

namespace moor::test {

/// Gets the settings that keep it apart from other runs. If moor could not finish, it returns or
/// throws the error that moor gave. It calls condemn() for anything worse.
using workload = std::function<std::string(std::vector<setting>)>;

/// Ends a run as failed.
[[noreturn]] void condemn(const std::string& why);

enum class faults {
    quick,   ///< One passing failure of each line that calls verbs or librdmacm.
    passing, ///< Each call fails once, in each way.
    lasting, ///< From each call on, its function keeps failing.
};

/// Adds a test failure for each run that crashes, hangs, is condemned, ends without a clear error,
/// or leaves something behind. A call is passed over if an earlier workload makes it too, or one
/// that is `swept_elsewhere`.
/// The variable MOOR_TEST_CALL keeps it to the functions whose names start so, and shows how each
/// run ends.
void sweep(faults kind, const std::vector<workload>& workloads,
           const std::vector<workload>& swept_elsewhere = {});

} // namespace moor::test
