// ring STEP...
//
// A program on moor's own interface, started by a PMIx launcher. The steps are:
//   greet         make a messenger, pass a message round the ring, and print what came
//   stranger      make a messenger, and look for a rank that the job does not have
//   fork          make a child that exits at once
//   mpi-init, mpi-barrier, mpi-finalize
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>

#include <fmt/core.h>
#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <moor/messenger.hpp>

namespace {

using namespace moor;

struct listener final : recipient, completion {
    void receive(endpoint& /*from*/, message_tag /*tag*/, byte_view message) noexcept override {
        std::memcpy(&sender.emplace(), message.data(), sizeof *sender);
    }
    void lost(endpoint& /*peer*/, const std::string& /*reason*/) noexcept override {}
    void complete(status /*outcome*/) noexcept override { sent = true; }

    std::optional<process_name> sender;
    bool sent = false;
};

void greet() {
    context owner;
    listener heard;
    messenger post{owner, heard};
    const job_shape job = post.shape();
    post.reach({job.self.job, (job.self.rank + job.ranks - 1) % job.ranks});
    auto& right = post.reach({job.self.job, (job.self.rank + 1) % job.ranks});
    heard.sent = post.send(right, 0, bytes_of(job.self), {}, heard);
    while (!heard.sent || !heard.sender) {
        if (post.progress() == 0) std::this_thread::yield();
    }
    fmt::print("rank {} of {}, {} on the node, heard from rank {} of {} job\n", job.self.rank,
               job.ranks, job.ranks_on_node, heard.sender->rank,
               heard.sender->job == job.self.job ? "this" : "another");
}

void look_for_stranger() {
    context owner;
    listener heard;
    messenger post{owner, heard};
    post.reach({post.shape().self.job, post.shape().ranks});
}

void fork_and_wait() {
    std::fflush(stdout);
    const pid_t child = check_errno(::fork(), "cannot fork");
    if (child == 0) std::exit(0);
    ::waitpid(child, nullptr, 0);
}

} // namespace

int main(int argc, char** argv) try {
    for (const std::string_view step : std::span{argv + 1, argv + argc}) {
        if (step == "greet") greet();
        if (step == "stranger") look_for_stranger();
        if (step == "fork") fork_and_wait();
        if (step == "mpi-init") MPI_Init(nullptr, nullptr);
        if (step == "mpi-barrier") MPI_Barrier(MPI_COMM_WORLD);
        if (step == "mpi-finalize") MPI_Finalize();
    }
} catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return 1;
}
