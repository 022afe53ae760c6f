// mpirun -n 2 mpi_bench MILLISECONDS [WORK:BYTES]...
//
// Times each kind of work between two ranks for about that long. Prints a line for each: the work,
// the size, and the microseconds per message of its best batch, with tabs between them. Two lines
// on the cost of starting come first. mpi-compare runs it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <mpi.h>
#include <unistd.h>

namespace {

using buffer = std::vector<char>;
using slice = std::span<char>;

/// More than the processor's caches hold.
constexpr std::size_t cold_bytes = 192 << 20;

/// Hands out the slices of some memory in turn, over and over.
class rotor {
public:
    rotor(int size, std::size_t at_least)
        : size_{static_cast<std::size_t>(size)}, memory_(std::max(at_least, 2 * size_), 1) {}

    slice next() {
        if (rest_.size() < size_) rest_ = memory_;
        const slice taken = rest_.first(size_);
        // Whole cache lines, so that a sent buffer shares none with a received one.
        rest_ = rest_.subspan(std::min(rest_.size(), (size_ + 63) / 64 * 64));
        return taken;
    }

private:
    std::size_t size_;
    buffer memory_;
    slice rest_;
};

int size_of(slice data) {
    return static_cast<int>(data.size());
}

double largest_of_ranks(double own) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return own;
}

double resident_kib() {
    long mapped = 0;
    long resident = 0;
    std::ifstream{"/proc/self/statm"} >> mapped >> resident;
    return static_cast<double>(resident * ::sysconf(_SC_PAGESIZE)) / 1024;
}

class bench {
public:
    explicit bench(double seconds_each) : seconds_each_{seconds_each} {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    }

    void report_start(std::chrono::steady_clock::time_point before_init) const {
        char out = 1;
        char in = 0;
        trade({&out, 1}, {&in, 1});
        const std::chrono::duration<double, std::milli> taken =
            std::chrono::steady_clock::now() - before_init;
        const double resident = resident_kib();
        print("start-up", "ms", largest_of_ranks(taken.count()));
        print("start-up", "KiB", largest_of_ranks(resident));
    }

    void report(const std::string& row) const {
        static const std::map<std::string, double (bench::*)(int) const> works{
            {"ping-pong", &bench::ping_pong},
            {"stream", &bench::stream},
            {"exchange", &bench::exchange},
            {"cold-ping-pong", &bench::cold_ping_pong},
            {"cold-exchange", &bench::cold_exchange},
            {"rotating", &bench::rotating},
            {"huge", &bench::exchange},
            {"in-flight", &bench::in_flight}};
        const std::size_t colon = row.find(':');
        const auto work = works.find(row.substr(0, colon));
        if (work == works.end()) throw std::invalid_argument{"no work is called " + row};
        const std::string size = row.substr(colon + 1);
        print(work->first, size, (this->*work->second)(std::stoi(size)) * 1e6);
    }

private:
    /// Half a round trip.
    [[nodiscard]] double ping_pong(int size) const {
        buffer out(static_cast<std::size_t>(size), 1);
        buffer in(out.size());
        return time([&] { round_trip(out, in); }) / 2;
    }

    [[nodiscard]] double cold_ping_pong(int size) const {
        rotor memory{size, cold_bytes};
        return time([&] { round_trip(memory.next(), memory.next()); }) / 2;
    }

    /// Both ways at once.
    [[nodiscard]] double exchange(int size) const {
        buffer out(static_cast<std::size_t>(size), 1);
        buffer in(out.size());
        return time([&] { trade(out, in); });
    }

    [[nodiscard]] double cold_exchange(int size) const {
        rotor memory{size, cold_bytes};
        return time([&] { trade(memory.next(), memory.next()); });
    }

    /// One way, a window of messages at a time.
    [[nodiscard]] double stream(int size) const {
        constexpr int window = 64;
        std::vector<buffer> slots(window, buffer(static_cast<std::size_t>(size), 1));
        std::vector<MPI_Request> pending(window);
        const auto step = [&] {
            for (auto* request = pending.data(); auto& slot : slots) {
                if (rank_ == 0) {
                    MPI_Isend(slot.data(), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, request++);
                } else {
                    MPI_Irecv(slot.data(), size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, request++);
                }
            }
            MPI_Waitall(window, pending.data(), MPI_STATUSES_IGNORE);
            if (rank_ == 0) {
                receive({});
            } else {
                send({});
            }
        };
        return time(step) / window;
    }

    /// An all-to-all on buffers of this size, of which there are 48.
    [[nodiscard]] double rotating(int size) const {
        constexpr int rounds = 24;
        std::vector<buffer> slots(2UL * rounds, buffer(static_cast<std::size_t>(size), 1));
        const auto step = [&] {
            for (std::size_t index = 0; index < slots.size(); index += 2) {
                MPI_Alltoall(slots[index].data(), size / 2, MPI_BYTE, slots[index + 1].data(),
                             size / 2, MPI_BYTE, MPI_COMM_WORLD);
            }
        };
        return time(step) / rounds;
    }

    /// Each rank has 48 sends and 48 receives under way.
    [[nodiscard]] double in_flight(int size) const {
        constexpr int count = 48;
        std::vector<buffer> slots(2UL * count, buffer(static_cast<std::size_t>(size), 1));
        std::vector<MPI_Request> pending(slots.size());
        const auto step = [&] {
            for (std::size_t index = 0; index < slots.size(); index += 2) {
                MPI_Irecv(slots[index].data(), size, MPI_BYTE, peer(), 0, MPI_COMM_WORLD,
                          &pending[index]);
                MPI_Isend(slots[index + 1].data(), size, MPI_BYTE, peer(), 0, MPI_COMM_WORLD,
                          &pending[index + 1]);
            }
            MPI_Waitall(2 * count, pending.data(), MPI_STATUSES_IGNORE);
        };
        return time(step) / count;
    }

    [[nodiscard]] int peer() const { return 1 - rank_; }

    void send(slice data) const {
        MPI_Send(data.data(), size_of(data), MPI_BYTE, peer(), 0, MPI_COMM_WORLD);
    }

    void receive(slice data) const {
        MPI_Recv(data.data(), size_of(data), MPI_BYTE, peer(), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }

    void round_trip(slice out, slice in) const {
        if (rank_ == 0) send(out);
        receive(in);
        if (rank_ == 1) send(out);
    }

    void trade(slice out, slice in) const {
        MPI_Sendrecv(out.data(), size_of(out), MPI_BYTE, peer(), 0, in.data(), size_of(in),
                     MPI_BYTE, peer(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    /// Seconds per step in the best batch, after one step that warms up.
    template <class Step>
    [[nodiscard]] double time(Step step) const {
        // Long beside the clock, short beside a time slice.
        const double batch_seconds = std::max(0.0005, seconds_each_ / 50);
        double best = std::numeric_limits<double>::infinity();
        step();
        int steps = 1;
        int batches = 0;
        // One interrupted batch must not use up the time, but a very slow step is not repeated.
        for (double spent = 0; spent < seconds_each_ || (batches < 3 && spent < 1);) {
            MPI_Barrier(MPI_COMM_WORLD);
            const double start = MPI_Wtime();
            for (int done = 0; done < steps; ++done) step();
            const double taken = largest_of_ranks(MPI_Wtime() - start);
            if (taken < batch_seconds) {
                steps *= 2;
            } else {
                best = std::min(best, taken / steps);
                spent += taken;
                ++batches;
            }
        }
        return best;
    }

    void print(std::string_view work, std::string_view size, double figure) const {
        if (rank_ != 0) return;
        fmt::print("{}\t{}\t{:.5f}\n", work, size, figure);
        std::fflush(stdout); // A later row may fail.
    }

    double seconds_each_;
    int rank_ = 0;
};

} // namespace

int main(int argc, char** argv) try {
    const auto before_init = std::chrono::steady_clock::now();
    MPI_Init(&argc, &argv);
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2 || argc < 2) throw std::invalid_argument{"it takes two ranks and a time"};

    const bench timed{std::stod(argv[1]) / 1000};
    timed.report_start(before_init);
    for (const char* const row : std::span{argv + 2, argv + argc}) timed.report(row);
    MPI_Finalize();
} catch (const std::exception& problem) {
    std::fprintf(stderr, "mpi_bench: %s\n", problem.what());
    return 1;
}
