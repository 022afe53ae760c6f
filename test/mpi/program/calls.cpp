#include <algorithm>
#include <thread>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {
namespace {

/// `count` blocks of `block` bytes, each `stride` after the one before.
struct layout {
    std::size_t count;
    std::size_t block;
    std::size_t stride;

    [[nodiscard]] buffer spread(const buffer& packed) const {
        buffer wide(count * stride, std::byte{0xee});
        for (std::size_t index = 0; index < count; ++index) {
            std::copy_n(&packed[index * block], block, &wide[index * stride]);
        }
        return wide;
    }

    [[nodiscard]] MPI_Datatype commit() const {
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_vector(static_cast<int>(count), static_cast<int>(block), static_cast<int>(stride),
                        MPI_BYTE, &type);
        MPI_Type_commit(&type);
        return type;
    }
};

void exchange_as(const world& job, const layout& sent, const layout& received, std::size_t round) {
    buffer packed(sent.count * sent.block);
    const auto blank = received.spread(packed);
    job.outgoing(round).fill(packed);
    const auto out = sent.spread(packed);
    auto in = blank;

    MPI_Datatype send_type = sent.commit();
    MPI_Datatype receive_type = received.commit();
    MPI_Sendrecv(out.data(), 1, send_type, job.right, 0, in.data(), 1, receive_type, job.left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&send_type);
    MPI_Type_free(&receive_type);

    job.incoming(round).fill(packed);
    require(in == received.spread(packed), "wrong data in a derived datatype, or in its gaps");
}

} // namespace

void derived_datatypes(const world& job) {
    std::size_t round = 0;
    for (const auto& gapped :
         {layout{3, 5, 9}, layout{700, 7, 16}, layout{9000, 24, 40}, layout{5, 500'001, 500'100}}) {
        const layout dense{gapped.count, gapped.block, gapped.block};
        exchange_as(job, gapped, dense, round++);
        exchange_as(job, dense, gapped, round++);
        exchange_as(job, gapped, gapped, round++);
    }
}

void send_modes(const world& job) {
    buffer attached(3_MiB);
    std::size_t round = 0;
    for (const auto length : {0UL, 9UL, 3000UL, 70'001UL, tight_limit + 1}) {
        buffer out(length);
        buffer in(length);
        for (const auto send : {MPI_Issend, MPI_Ibsend, MPI_Irsend}) {
            MPI_Buffer_attach(attached.data(), count_of(attached));
            requests all;
            all.receive(in, job.left);
            MPI_Barrier(MPI_COMM_WORLD); // A ready send needs its receive posted.
            job.outgoing(round).fill(out);
            send(out.data(), count_of(out), MPI_BYTE, job.right, 0, MPI_COMM_WORLD, all.next());
            all.wait();
            job.incoming(round++).check(in);

            std::byte* address = nullptr;
            int size = 0;
            MPI_Buffer_detach(&address, &size);
        }
    }
}

void many_threads(const world& job) {
    constexpr int threads = 4;
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int tag = 0; tag < threads; ++tag) {
        running.emplace_back([&job, tag] {
            for (std::size_t turn = 0; turn < 40; ++turn) {
                const auto length = turn % 8 == 7 ? 600_KiB + turn : turn * turn * 13;
                buffer out(length);
                buffer in(length);
                job.exchange(out, in, turn * threads + static_cast<std::size_t>(tag), tag);
            }
        });
    }
}

} // namespace moor::test
