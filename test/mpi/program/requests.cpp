#include <array>
#include <numeric>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {
namespace {

/// Sent at once, in fragments, and by a get.
constexpr std::array lengths{9UL, 20'001UL, 300'007UL};

} // namespace

void persistent_requests(const world& job) {
    std::size_t round = 0;
    for (const std::size_t length : lengths) {
        buffer out(length);
        buffer in(length);
        std::array<MPI_Request, 2> both{};
        MPI_Recv_init(in.data(), count_of(in), MPI_BYTE, job.left, 0, MPI_COMM_WORLD, &both[0]);
        MPI_Send_init(out.data(), count_of(out), MPI_BYTE, job.right, 0, MPI_COMM_WORLD, &both[1]);
        for (int turn = 0; turn < 3; ++turn) {
            job.outgoing(round).fill(out);
            MPI_Startall(2, both.data());
            MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE);
            job.incoming(round++).check(in);
        }
        for (MPI_Request& each : both) MPI_Request_free(&each);
    }
}

void cancelled_receives(const world& job) {
    for (std::size_t round = 0; const std::size_t length : lengths) {
        buffer abandoned(length);
        MPI_Request pending = MPI_REQUEST_NULL;
        MPI_Irecv(abandoned.data(), count_of(abandoned), MPI_BYTE, job.left, 0, MPI_COMM_WORLD,
                  &pending);
        MPI_Cancel(&pending);
        MPI_Status status;
        MPI_Wait(&pending, &status);
        int cancelled = 0;
        MPI_Test_cancelled(&status, &cancelled);
        require(cancelled != 0, "a receive that nothing matched was not cancelled");

        MPI_Barrier(MPI_COMM_WORLD);
        buffer out(length);
        buffer in(length);
        job.exchange(out, in, round++);
        require(abandoned == buffer(length), "a cancelled receive got data");
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/// Messages are claimed in the order sent, and then received in the opposite one.
void matched_probes(const world& job) {
    std::vector<buffer> out;
    requests sending;
    for (const std::size_t length : lengths) {
        buffer& next = out.emplace_back(length);
        job.outgoing(length).fill(next);
        sending.send(next, job.right);
    }
    std::array<MPI_Message, lengths.size()> claimed{};
    for (std::size_t index = 0; index < lengths.size(); ++index) {
        MPI_Status status;
        MPI_Mprobe(job.left, MPI_ANY_TAG, MPI_COMM_WORLD, &claimed.at(index), &status);
        int count = 0;
        MPI_Get_count(&status, MPI_BYTE, &count);
        require(static_cast<std::size_t>(count) == lengths.at(index), "a probe gave a wrong size");
    }
    for (std::size_t index = lengths.size(); index-- > 0;) {
        buffer in(lengths.at(index));
        MPI_Mrecv(in.data(), count_of(in), MPI_BYTE, &claimed.at(index), MPI_STATUS_IGNORE);
        job.incoming(in.size()).check(in);
    }
    sending.wait();
}

/// Four collectives are under way at once, beside a message.
void nonblocking_collectives(const world& job) {
    const auto ranks = static_cast<std::size_t>(job.size);
    for (const std::size_t length : lengths) {
        const pattern announcement{0, 0, length};
        buffer announced(length);
        if (job.rank == 0) announcement.fill(announced);
        std::vector<long> sums(length / sizeof(long));
        std::iota(sums.begin(), sums.end(), job.rank);
        buffer out(ranks * length);
        buffer in(out.size());
        const auto block = [&](buffer& all, int rank) {
            return region{all}.subspan(static_cast<std::size_t>(rank) * length, length);
        };
        for (int to = 0; to < job.size; ++to) pattern{job.rank, to, 1}.fill(block(out, to));

        requests all;
        const int count = count_of(announced);
        MPI_Ibcast(announced.data(), count, MPI_BYTE, 0, MPI_COMM_WORLD, all.next());
        MPI_Iallreduce(MPI_IN_PLACE, sums.data(), static_cast<int>(sums.size()), MPI_LONG, MPI_SUM,
                       MPI_COMM_WORLD, all.next());
        MPI_Ialltoall(out.data(), count, MPI_BYTE, in.data(), count, MPI_BYTE, MPI_COMM_WORLD,
                      all.next());
        MPI_Ibarrier(MPI_COMM_WORLD, all.next());
        buffer sent(length);
        buffer received(length);
        job.exchange(sent, received, 2);
        all.wait();

        announcement.check(announced);
        for (int from = 0; from < job.size; ++from)
            pattern{from, job.rank, 1}.check(block(in, from));
        for (long expected = job.size * (job.size - 1) / 2; const long sum : sums) {
            require(sum == expected, "a wrong sum");
            expected += job.size;
        }
    }
}

} // namespace moor::test
