#include "test/support/mpi_job.hpp"

#include "test/support/folders.hpp"

namespace moor::test {
namespace {

void append(words& list, const words& more) {
    list.insert(list.end(), more.begin(), more.end());
}

} // namespace

command command_for(const mpi_job& job) {
    words arguments{installed("bin/moor"), "env"};
    for (const auto& [name, value] : job.settings) append(arguments, {"--mca", name, value});
    append(arguments, {"mpirun", "-n", std::to_string(job.ranks), "--allow-run-as-root"});
    // Unbound ranks share the machine better with other tests.
    append(arguments, {"--oversubscribe", "--bind-to", "none"});
    append(arguments, {"--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"});
    append(arguments, job.mpirun_options);
    append(arguments, job.program);

    auto environment = job.environment;
    environment.try_emplace("MOOR_MCA_component_path", std::nullopt);
    return {.arguments = arguments, .environment = environment, .deadline = job.deadline};
}

words after_shell(const std::string& line, const words& program) {
    words wrapped{"sh", "-ec", "rank=$OMPI_COMM_WORLD_RANK; " + line + "; exec \"$@\"", "sh"};
    append(wrapped, program);
    return wrapped;
}

} // namespace moor::test
