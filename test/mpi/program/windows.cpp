#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>
#include <utility>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {
namespace {

class window {
public:
    explicit window(region memory) {
        MPI_Win_create(memory.data(), static_cast<MPI_Aint>(memory.size()), 1, MPI_INFO_NULL,
                       MPI_COMM_WORLD, &handle_);
    }
    explicit window(MPI_Win made) : handle_{made} {}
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

/// Puts to the right neighbour under a lock, and reads it back with a request.
void pass_under_lock(const world& job, const window& shared, region own, std::size_t their_offset,
                     std::size_t round) {
    buffer data(own.size());
    buffer back(own.size());
    job.outgoing(round).fill(data);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.right, 0, shared.get());
    shared.put(data, job.right, their_offset);
    MPI_Win_flush(job.right, shared.get());
    requests reading;
    MPI_Rget(back.data(), count_of(back), MPI_BYTE, job.right, static_cast<MPI_Aint>(their_offset),
             count_of(back), MPI_BYTE, shared.get(), reading.next());
    reading.wait();
    MPI_Win_unlock(job.right, shared.get());
    job.outgoing(round).check(back);
    MPI_Barrier(MPI_COMM_WORLD);
    job.incoming(round).check(own);
}

void use_allocated_window(const world& job, std::size_t size) {
    std::byte* base = nullptr;
    MPI_Win made = MPI_WIN_NULL;
    MPI_Win_allocate(static_cast<MPI_Aint>(size), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &made);
    pass_under_lock(job, window{made}, {base, size}, 0, 0);
}

void use_dynamic_window(const world& job, std::size_t size) {
    MPI_Win made = MPI_WIN_NULL;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &made);
    const window shared{made};
    for (const std::size_t length : {size, 5000UL}) {
        buffer memory(length);
        MPI_Win_attach(made, memory.data(), static_cast<MPI_Aint>(length));
        MPI_Aint address = 0;
        MPI_Get_address(memory.data(), &address);
        MPI_Sendrecv_replace(&address, 1, MPI_AINT, job.left, 0, job.right, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        pass_under_lock(job, shared, memory, static_cast<std::size_t>(address), length);
        MPI_Win_detach(made, memory.data());
    }
}

MPI_Group group_of(int rank) {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group one = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

void use_posted_window(const world& job) {
    buffer memory(70'001);
    buffer data(memory.size());
    job.outgoing(0).fill(data);
    const window shared{memory};
    MPI_Group origin = group_of(job.left);
    MPI_Group target = group_of(job.right);
    MPI_Win_post(origin, 0, shared.get());
    MPI_Win_start(target, 0, shared.get());
    shared.put(data, job.right, 0);
    MPI_Win_complete(shared.get());
    MPI_Win_wait(shared.get());
    job.incoming(0).check(memory);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

} // namespace

void window_kinds(const world& job) {
    use_allocated_window(job, tight_limit + 64);
    use_posted_window(job);
}

void dynamic_window(const world& job) {
    use_dynamic_window(job, tight_limit + 64);
}

/// Every rank adds to the first half of rank 0's numbers, and to every other one of the rest.
void accumulated_arrays(const world& job) {
    for (const std::size_t length : {2UL, 60UL, 5000UL}) {
        const int count = static_cast<int>(length);
        const int scattered = std::min(count / 2, 30);
        std::vector<double> sums(2 * length);
        std::vector<double> added(length);
        std::iota(added.begin(), added.end(), 1.0);
        MPI_Datatype every_other = MPI_DATATYPE_NULL;
        MPI_Type_vector(scattered, 1, 2, MPI_DOUBLE, &every_other);
        MPI_Type_commit(&every_other);

        const window shared{std::as_writable_bytes(std::span{sums})};
        MPI_Win_fence(0, shared.get());
        MPI_Accumulate(added.data(), count, MPI_DOUBLE, 0, 0, count, MPI_DOUBLE, MPI_SUM,
                       shared.get());
        MPI_Accumulate(added.data(), scattered, MPI_DOUBLE, 0, count * MPI_Aint{sizeof(double)}, 1,
                       every_other, MPI_SUM, shared.get());
        MPI_Win_fence(0, shared.get());
        std::vector<double> seen(sums.size());
        MPI_Get_accumulate(nullptr, 0, MPI_DOUBLE, seen.data(), 2 * count, MPI_DOUBLE, 0, 0,
                           2 * count, MPI_DOUBLE, MPI_NO_OP, shared.get());
        MPI_Win_fence(0, shared.get());
        MPI_Type_free(&every_other);

        std::vector<double> expected(sums.size());
        for (std::size_t index = 0; index < length; ++index) {
            expected[index] = added[index] * job.size;
            if (std::cmp_less(index, scattered)) expected[length + 2 * index] = expected[index];
        }
        require(seen == expected, "wrong sums in a window");
    }
}

void threaded_windows(const world& job) {
    constexpr std::size_t threads = 3;
    constexpr std::size_t share = 40'000;
    buffer memory(threads * share);
    const window shared{memory};
    MPI_Win_lock_all(0, shared.get());
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (std::size_t index = 0; index < threads; ++index) {
        running.emplace_back([&, index] {
            buffer data(share);
            buffer back(share);
            for (std::size_t round = index; round < 4 * threads; round += threads) {
                job.outgoing(round).fill(data);
                shared.put(data, job.right, index * share);
                MPI_Win_flush(job.right, shared.get());
                shared.fetch(back, job.right, index * share);
                MPI_Win_flush(job.right, shared.get());
                job.outgoing(round).check(back);
            }
        });
    }
    running.clear();
    MPI_Win_unlock_all(shared.get());
}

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
