// What the scenarios share: the ranks, and data whose every byte tells where it belongs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <mpi.h>

#include <moor/param.hpp>

namespace moor::test {

using buffer = std::vector<std::byte>;
using region = std::span<std::byte>;
using const_region = std::span<const std::byte>;

/// The locked-memory limit that the scenarios are sized to exceed.
constexpr std::size_t tight_limit = 2_MiB;

/// Ends the job.
[[noreturn]] void fail(std::string_view why);

inline void require(bool condition, std::string_view otherwise) {
    if (!condition) fail(otherwise);
}

/// The bytes of one message. They differ with the sender, the receiver, the round and the offset.
struct pattern {
    int from;
    int to;
    std::size_t round;

    void fill(region data) const;
    void check(const_region data) const;
};

inline int count_of(const_region data) {
    return static_cast<int>(data.size());
}

/// Requests that complete together.
class requests {
public:
    MPI_Request* next() { return &pending_.emplace_back(); }
    void send(const_region data, int to, int tag = 0);
    void receive(region data, int from, int tag = 0);
    void wait();

private:
    std::vector<MPI_Request> pending_;
};

/// Receives a message that fills `data` exactly, and checks it.
void receive_checked(region data, const pattern& expected, int tag = 0);

/// The ranks as a ring: each sends to the right and receives from the left.
struct world {
    world();

    [[nodiscard]] pattern outgoing(std::size_t round) const { return {rank, right, round}; }
    [[nodiscard]] pattern incoming(std::size_t round) const { return {left, rank, round}; }

    /// Sends `out` as it is, and checks what arrives in `in`.
    void pass(const_region out, region in, std::size_t round, int tag = 0) const;
    /// The same, after filling `out`.
    void exchange(region out, region in, std::size_t round, int tag = 0) const;

    int rank = 0;
    int size = 0;
    int left = 0;
    int right = 0;
};

} // namespace moor::test
