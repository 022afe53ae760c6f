#include "test/mpi/program/world.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <fmt/core.h>

namespace moor::test {
namespace {

// Whole words at a time, since emulation makes every instruction slow.
using word = std::uint64_t;
constexpr word step = 0x9e3779b97f4a7c15;

word first_word(const pattern& of) {
    word mixed = 0;
    for (const word part : {static_cast<word>(of.from), static_cast<word>(of.to), of.round}) {
        mixed = (mixed + part + 1) * step;
        mixed ^= mixed >> 29U;
    }
    return mixed;
}

} // namespace

void fail(std::string_view why) {
    fmt::print(stderr, "rank {} failed: {}\n", world{}.rank, why);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    std::abort();
}

void pattern::fill(region data) const {
    word next = first_word(*this);
    for (; data.size() >= sizeof next; data = data.subspan(sizeof next), next += step) {
        std::memcpy(data.data(), &next, sizeof next);
    }
    if (!data.empty()) std::memcpy(data.data(), &next, data.size());
}

void pattern::check(const_region data) const {
    word next = first_word(*this);
    auto rest = data;
    while (rest.size() >= sizeof next && std::memcmp(rest.data(), &next, sizeof next) == 0) {
        rest = rest.subspan(sizeof next);
        next += step;
    }
    if (rest.empty() || std::memcmp(rest.data(), &next, std::min(rest.size(), sizeof next)) == 0) {
        return;
    }
    fail(fmt::format("wrong data at offset {} of {} bytes from rank {}, in round {}",
                     data.size() - rest.size(), data.size(), from, round));
}

void requests::send(const_region data, int to, int tag) {
    MPI_Isend(data.data(), count_of(data), MPI_BYTE, to, tag, MPI_COMM_WORLD, next());
}

void requests::receive(region data, int from, int tag) {
    MPI_Irecv(data.data(), count_of(data), MPI_BYTE, from, tag, MPI_COMM_WORLD, next());
}

void requests::wait() {
    MPI_Waitall(static_cast<int>(pending_.size()), pending_.data(), MPI_STATUSES_IGNORE);
    pending_.clear();
}

void receive_checked(region data, const pattern& expected, int tag) {
    MPI_Status status;
    MPI_Recv(data.data(), count_of(data), MPI_BYTE, expected.from, tag, MPI_COMM_WORLD, &status);
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    if (count != count_of(data)) fail(fmt::format("got {} bytes of {}", count, data.size()));
    expected.check(data);
}

world::world() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

void world::pass(const_region out, region in, std::size_t round, int tag) const {
    requests sending;
    sending.send(out, right, tag);
    receive_checked(in, incoming(round), tag);
    sending.wait();
}

void world::exchange(region out, region in, std::size_t round, int tag) const {
    outgoing(round).fill(out);
    pass(out, in, round, tag);
}

} // namespace moor::test
