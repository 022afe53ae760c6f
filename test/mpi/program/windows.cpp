#include <atomic>
#include <chrono>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {
namespace {

class window {
public:
    explicit window(region memory) {
        MPI_Win_create(memory.data(), static_cast<MPI_Aint>(memory.size()), 1, MPI_INFO_NULL,
                       MPI_COMM_WORLD, &handle_);
    }
    window(const window&) = delete;
    window& operator=(const window&) = delete;
    ~window() { MPI_Win_free(&handle_); }

    [[nodiscard]] MPI_Win get() const { return handle_; }

    void put(const_region data, int rank, std::size_t offset) const {
        MPI_Put(data.data(), count_of(data), MPI_BYTE, rank, static_cast<MPI_Aint>(offset),
                count_of(data), MPI_BYTE, handle_);
    }
    void fetch(region data, int rank, std::size_t offset) const {
        MPI_Get(data.data(), count_of(data), MPI_BYTE, rank, static_cast<MPI_Aint>(offset),
                count_of(data), MPI_BYTE, handle_);
    }

private:
    MPI_Win handle_ = MPI_WIN_NULL;
};

} // namespace

void fenced_windows(const world& job) {
    std::size_t round = 0;
    for (const std::size_t size : {64_KiB, 3 * tight_limit}) {
        buffer memory(size);
        const window shared{memory};
        for (const std::size_t length : {std::size_t{1}, std::size_t{5000}, size - 3}) {
            buffer local(length);
            job.outgoing(round).fill(local);
            MPI_Win_fence(0, shared.get());
            shared.put(local, job.right, 3);
            MPI_Win_fence(0, shared.get());
            job.incoming(round).check(region{memory}.subspan(3, length));

            buffer back(length);
            shared.fetch(back, job.right, 3);
            MPI_Win_fence(0, shared.get());
            job.outgoing(round++).check(back);
        }
    }
}

void atomic_updates(const world& job) {
    constexpr long turns = 20;
    struct {
        long tickets = 0;
        long sum = 0;
        long winner = -1;
    } words;
    const long rank = job.rank;
    long drawn = 0;
    long wins = 0;
    {
        const window shared{std::as_writable_bytes(std::span{&words, 1})};
        MPI_Win_lock_all(0, shared.get());
        for (long turn = 0, one = 1, ticket = 0; turn < turns; ++turn) {
            MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, shared.get());
            MPI_Accumulate(&rank, 1, MPI_LONG, 0, sizeof(long), 1, MPI_LONG, MPI_SUM, shared.get());
            MPI_Win_flush(0, shared.get());
            drawn += ticket;
        }
        const long nobody = -1;
        long before = 0;
        MPI_Compare_and_swap(&rank, &nobody, &before, MPI_LONG, 0, 2 * sizeof(long), shared.get());
        MPI_Win_unlock_all(shared.get());
        wins = before == nobody ? 1 : 0;
    }
    MPI_Allreduce(MPI_IN_PLACE, &drawn, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &wins, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);

    const long all = turns * job.size;
    require(drawn == all * (all - 1) / 2, "a ticket was drawn twice");
    require(wins == 1, "compare-and-swap did not have one winner");
    require(job.rank != 0 || words.sum == turns * job.size * (job.size - 1) / 2, "a wrong sum");
}

void busy_target(const world& job) {
    constexpr std::size_t data_at = 64;
    buffer memory(data_at + 2 * tight_limit);
    const window shared{memory};
    const int origin = job.size - 1;
    const pattern sent{origin, 0, 0};
    if (job.rank == origin) {
        buffer data(memory.size() - data_at);
        sent.fill(data);
        const buffer flag{std::byte{1}};
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, shared.get());
        shared.put(data, 0, data_at);
        MPI_Win_flush(0, shared.get());
        shared.put(flag, 0, 0);
        MPI_Win_unlock(0, shared.get());
    } else if (job.rank == 0) { // It makes no MPI call until the data is there.
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes{1};
        while (std::atomic_ref{memory[0]}.load() == std::byte{0}) {
            require(std::chrono::steady_clock::now() < deadline, "a busy target got nothing");
        }
        sent.check(region{memory}.subspan(data_at));
    }
}

} // namespace moor::test
