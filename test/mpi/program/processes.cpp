#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {

/// After a fork, the first write to a page gives the writer a copy that no adapter knows of.
void forking(const world& job) {
    buffer out(300'001);
    buffer in(out.size());
    for (std::size_t round = 0; round < 8; round += 2) {
        job.outgoing(round).fill(out);
        requests in_flight;
        in_flight.receive(in, job.left);
        in_flight.send(out, job.right);

        require(std::system("exit 0") == 0, "system"); // NOLINT(cert-env33-c): under test
        const pid_t child = ::fork();
        if (child == 0) {
            job.outgoing(~round).fill(out);
            job.outgoing(~round).fill(in);
            buffer{}.swap(out);
            std::this_thread::sleep_for(std::chrono::milliseconds{50});
            ::_exit(0);
        }

        in_flight.wait();
        job.incoming(round).check(in);
        job.exchange(out, in, round + 1);
        int status = -1;
        require(child > 0 && ::waitpid(child, &status, 0) == child && status == 0,
                "the child did not end well");
    }
}

/// The last rank is in MPI_Finalize before anyone has received what it sent.
void early_finalize(const world& job) {
    constexpr std::size_t messages = 200;
    const int leaver = job.size - 1;
    buffer small(200);
    if (job.rank == leaver) {
        for (std::size_t round = 0; round < messages; ++round) {
            for (int peer = 0; peer < leaver; ++peer) {
                pattern{leaver, peer, round}.fill(small);
                MPI_Send(small.data(), count_of(small), MPI_BYTE, peer, 0, MPI_COMM_WORLD);
            }
        }
        return;
    }

    std::this_thread::sleep_for(std::chrono::milliseconds{500});
    for (std::size_t round = 0; round < messages; ++round) {
        receive_checked(small, {leaver, job.rank, round});
    }
    auto rest = job;
    rest.left = (job.rank + leaver - 1) % leaver;
    rest.right = (job.rank + 1) % leaver;
    buffer out(1_MiB);
    buffer in(1_MiB);
    rest.exchange(out, in, 0);
}

/// The last rank dies with transfers under way in both directions.
void killed_rank(const world& job) {
    buffer out(1_MiB);
    buffer in(1_MiB);
    job.exchange(out, in, 0);
    if (job.rank == job.size - 1) {
        requests abandoned;
        abandoned.receive(in, job.left);
        abandoned.send(out, job.right);
        std::raise(SIGKILL);
    }
    requests never;
    never.send(out, job.right);
    never.receive(in, job.size - 1, 1);
    never.wait();
    fail("a message came from a dead rank");
}

} // namespace moor::test
