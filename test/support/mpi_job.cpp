#include "test/support/mpi_job.hpp"

#include <cstdlib>

#include <moor/build_options.hpp>

#include "test/support/folders.hpp"

namespace moor::test {
namespace {

void append(words& list, const words& more) {
    list.insert(list.end(), more.begin(), more.end());
}

words launcher(std::size_t ranks) {
    const std::string count = std::to_string(ranks);
    if (std::getenv("SLURM_NODE_DIR") != nullptr)
        return {"srun", "--quiet", "--mpi=pmix", "-n", count};

    words mpirun{"mpirun", "-n", count, "--allow-run-as-root"};
    // Unbound ranks share the machine better with other tests.
    append(mpirun, {"--oversubscribe", "--bind-to", "none", "--mca", "btl_tcp_if_include", "lo"});
    // Open MPI 5 refuses this; on one node it sends nothing over that network.
    if (MOOR_OMPI_MAJOR < 5) append(mpirun, {"--mca", "oob_tcp_if_include", "lo"});
    return mpirun;
}

} // namespace

command command_for(const mpi_job& job) {
    words arguments{installed("bin/moor"), "env"};
    for (const auto& [name, value] : job.settings) append(arguments, {"--mca", name, value});
    append(arguments, launcher(job.ranks));
    append(arguments, job.mpirun_options);
    append(arguments, job.program);

    auto environment = job.environment;
    environment.try_emplace("MOOR_MCA_component_path", std::nullopt);
    return {.arguments = arguments, .environment = environment, .deadline = job.deadline};
}

words after_shell(const std::string& line, const words& program) {
    words wrapped{"sh", "-ec", "rank=$PMIX_RANK; " + line + "; exec \"$@\"", "sh"};
    append(wrapped, program);
    return wrapped;
}

} // namespace moor::test
