// mpirun -n 2 mpi_bench [MILLISECONDS]
//
// Times messages between two ranks, for about that long in each case. Prints a line for each: its
// name, a tab, and the microseconds per message of its best batch. mpi-compare runs it.
#include <algorithm>
#include <cstdio>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <mpi.h>

namespace {

using buffer = std::vector<char>;

class bench {
public:
    explicit bench(double seconds_each) : seconds_each_{seconds_each} {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    }

    /// Half a round trip.
    void ping_pong(int size) const {
        buffer out(static_cast<std::size_t>(size), 1);
        buffer in(out.size());
        report("ping-pong", size, 2, [&] {
            if (rank_ == 0) send(out);
            MPI_Recv(in.data(), size, MPI_BYTE, peer(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank_ == 1) send(out);
        });
    }

    /// One way, a window of messages at a time.
    void stream(int size) const {
        constexpr int window = 64;
        std::vector<buffer> slots(window, buffer(static_cast<std::size_t>(size), 1));
        std::vector<MPI_Request> pending(window);
        report("stream", size, window, [&] {
            for (auto* request = pending.data(); auto& slot : slots) {
                if (rank_ == 0) {
                    MPI_Isend(slot.data(), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, request++);
                } else {
                    MPI_Irecv(slot.data(), size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, request++);
                }
            }
            MPI_Waitall(window, pending.data(), MPI_STATUSES_IGNORE);
            if (rank_ == 0) {
                MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            } else {
                send({});
            }
        });
    }

    /// Both ways at once, through more memory than the caches hold.
    void cold_exchange(int size, std::span<char> memory) const {
        const auto length = static_cast<std::size_t>(size);
        auto rest = memory;
        report("cold exchange", size, 1, [&] {
            if (rest.size() < 2 * length) rest = memory;
            MPI_Sendrecv(rest.data(), size, MPI_BYTE, peer(), 0, &rest[length], size, MPI_BYTE,
                         peer(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            rest = rest.subspan(2 * length);
        });
    }

private:
    [[nodiscard]] int peer() const { return 1 - rank_; }

    void send(std::span<const char> data) const {
        MPI_Send(data.data(), static_cast<int>(data.size()), MPI_BYTE, peer(), 0, MPI_COMM_WORLD);
    }

    template <class Step>
    void report(const char* work, int size, int messages_per_step, Step step) const {
        // A batch lasts about a millisecond: long beside the clock, short beside a time slice.
        const int steps = std::clamp(8'000'000 / ((size + 2000) * messages_per_step), 2, 2000);
        double best = std::numeric_limits<double>::infinity();
        const double end = MPI_Wtime() + seconds_each_;
        for (int batch = 0, more = 1; more != 0; ++batch) {
            MPI_Barrier(MPI_COMM_WORLD);
            const double start = MPI_Wtime();
            for (int done = 0; done < steps; ++done) step();
            const double now = MPI_Wtime();
            if (batch > 0) best = std::min(best, now - start); // The first warms up.
            more = batch < 3 || now < end ? 1 : 0;
            MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
        if (rank_ == 0) {
            fmt::print("{}, {} B\t{:.5f}\n", work, size, best * 1e6 / steps / messages_per_step);
        }
    }

    double seconds_each_;
    int rank_ = 0;
};

} // namespace

int main(int argc, char** argv) try {
    MPI_Init(&argc, &argv);
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2) throw std::invalid_argument{"it takes two ranks"};

    const bench timed{(argc > 1 ? std::stod(argv[1]) : 25) / 1000};
    for (const int size : {1, 8, 61, 256, 1000, 3001, 8192, 30'011, 100'003, 1 << 20, 6'000'011}) {
        timed.ping_pong(size);
    }
    for (const int size : {8, 200, 4096, 65'536}) timed.stream(size);
    buffer cold(192 << 20, 1);
    for (const int size : {100'003, 3'000'017}) timed.cold_exchange(size, cold);
    MPI_Finalize();
} catch (const std::exception& problem) {
    std::fprintf(stderr, "mpi_bench: %s\n", problem.what());
    return 1;
}
