#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {
namespace {

constexpr std::size_t largest = 8_MiB;

/// Protocols change at powers of two less a header, so those sizes are all there.
std::set<std::size_t> telling_sizes() {
    std::set<std::size_t> sizes{largest - 1, largest};
    for (std::size_t size = 0; size <= 1_KiB; ++size) sizes.insert(size);
    for (std::size_t edge = 2_KiB; edge < largest; edge *= 2) {
        const std::size_t headers = edge <= 64_KiB ? 96 : 1;
        for (auto size = edge - headers; size <= edge + 1; ++size) sizes.insert(size);
        sizes.insert(edge * 10 / 7);
    }
    return sizes;
}

/// One rank's side of an Alltoallv.
struct blocks {
    std::vector<int> counts;
    std::vector<int> starts;

    template <class Length>
    blocks(int ranks, Length length_for) {
        for (int peer = 0; peer < ranks; ++peer) {
            starts.push_back(peer == 0 ? 0 : starts.back() + counts.back());
            counts.push_back(static_cast<int>(length_for(peer)));
        }
    }

    [[nodiscard]] region of(int peer, buffer& whole) const {
        const auto index = static_cast<std::size_t>(peer);
        return region{whole}.subspan(static_cast<std::size_t>(starts[index]),
                                     static_cast<std::size_t>(counts[index]));
    }
};

/// Goes twice through buffers that add up to twenty times the limit.
/// `length(pattern, most)` sizes a block, and `collective` moves them all.
template <class Length, class Collective>
void rotate(const world& job, Length length, Collective collective) {
    constexpr std::size_t each = 1_MiB;
    std::vector<buffer> pool(20 * tight_limit / each, buffer(each));
    const auto most = each / static_cast<std::size_t>(job.size);
    for (std::size_t round = 0; round < pool.size(); ++round) {
        // In the second pass, what was sent from is received into.
        const auto swap = 2 * round / pool.size();
        auto& out = pool[(2 * round + swap) % pool.size()];
        auto& in = pool[(2 * round + 1 - swap) % pool.size()];
        const auto to = [&](int peer) { return pattern{job.rank, peer, round}; };
        const auto from = [&](int peer) { return pattern{peer, job.rank, round}; };
        const blocks sent{job.size, [&](int peer) { return length(to(peer), most); }};
        const blocks received{job.size, [&](int peer) { return length(from(peer), most); }};

        for (int peer = 0; peer < job.size; ++peer) to(peer).fill(sent.of(peer, out));
        collective(out, sent, in, received);
        for (int peer = 0; peer < job.size; ++peer) from(peer).check(received.of(peer, in));
    }
}

} // namespace

/// A small and a large message between every two ranks, all at once.
namespace {

void trade_with_everyone(const world& job, std::size_t length) {
    std::vector<buffer> out;
    requests sending;
    for (int peer = 0; peer < job.size; ++peer) {
        pattern{job.rank, peer, length}.fill(out.emplace_back(length));
        sending.send(out.back(), peer);
    }
    buffer in(length);
    for (int peer = 0; peer < job.size; ++peer) receive_checked(in, {peer, job.rank, length});
    sending.wait();
}

} // namespace

/// Opens every connection, and pins none of the program's memory.
void meet_everyone(const world& job) {
    trade_with_everyone(job, 100);
}

void greet_everyone(const world& job) {
    meet_everyone(job);
    trade_with_everyone(job, 200'003);
}

void all_sizes(const world& job) {
    constexpr std::size_t margin = 64;
    constexpr std::byte untouched{0xee};
    buffer out(largest + margin);
    buffer in(largest + 3 * margin);
    std::size_t round = 0;
    for (const auto size : telling_sizes()) {
        ++round;
        const auto fenced = region{in}.subspan(round % 59, size + 2 * margin);
        for (auto fence : {fenced.first(margin), fenced.last(margin)}) {
            std::ranges::fill(fence, untouched);
        }
        job.exchange(region{out}.subspan(round % 61, size), fenced.subspan(margin, size), round);
        for (auto fence : {fenced.first(margin), fenced.last(margin)}) {
            require(std::ranges::count(fence, untouched) == margin,
                    "a receive wrote out of bounds");
        }
    }
}

void rotating_alltoall(const world& job) {
    rotate(
        job, [](const pattern& /*block*/, std::size_t most) { return most; },
        [](buffer& out, const blocks& sent, buffer& in, const blocks& received) {
            MPI_Alltoall(out.data(), sent.counts[0], MPI_BYTE, in.data(), received.counts[0],
                         MPI_BYTE, MPI_COMM_WORLD);
        });
}

void rotating_alltoallv(const world& job) {
    rotate(
        job,
        [](const pattern& block, std::size_t most) {
            const auto pick = block.round + static_cast<std::size_t>(3 * block.from + block.to);
            return pick % 7 == 0 ? pick % 2 : most - pick * 7919 % (most / 2);
        },
        [](buffer& out, const blocks& sent, buffer& in, const blocks& received) {
            MPI_Alltoallv(out.data(), sent.counts.data(), sent.starts.data(), MPI_BYTE, in.data(),
                          received.counts.data(), received.starts.data(), MPI_BYTE, MPI_COMM_WORLD);
        });
}

/// From the first rank to the last.
void huge_message(const world& job) {
    const pattern message{0, job.size - 1, 0};
    if (job.rank != message.from && job.rank != message.to) return;
    buffer data(50 * tight_limit + 1);
    if (job.rank == message.to) return receive_checked(data, message);
    message.fill(data);
    MPI_Send(data.data(), count_of(data), MPI_BYTE, message.to, 0, MPI_COMM_WORLD);
}

void many_in_flight(const world& job) {
    constexpr std::size_t messages = 48;
    std::vector<buffer> out(messages, buffer(1_MiB));
    std::vector<buffer> in(messages, buffer(1_MiB));
    for (std::size_t index = 0; index < messages; ++index) job.outgoing(index).fill(out[index]);

    // Receives are posted in the other order, so each end first pins what its peer needs last.
    requests all;
    for (std::size_t index = 0; index < messages; ++index) {
        const auto mirrored = messages - 1 - index;
        all.send(out[index], job.right, static_cast<int>(index));
        all.receive(in[mirrored], job.left, static_cast<int>(mirrored));
    }
    all.wait();
    for (std::size_t index = 0; index < messages; ++index) job.incoming(index).check(in[index]);
}

/// Everyone floods rank 0, which is outside MPI. One tag for all makes order part of the check.
void late_receiver(const world& job) {
    constexpr std::size_t messages = 4000;
    const auto length = [](std::size_t index) {
        return index % 500 == 499 ? 150_KiB : index * 37 % 1500;
    };
    if (job.rank == 0) {
        std::this_thread::sleep_for(std::chrono::seconds{1});
        for (int peer = 1; peer < job.size; ++peer) {
            for (std::size_t index = 0; index < messages; ++index) {
                buffer in(length(index));
                receive_checked(in, {peer, 0, index});
            }
        }
        return;
    }
    std::vector<buffer> out;
    requests sending;
    for (std::size_t index = 0; index < messages; ++index) {
        auto& data = out.emplace_back(length(index));
        pattern{job.rank, 0, index}.fill(data);
        if (index < messages * 3 / 4) {
            sending.send(data, 0);
        } else {
            MPI_Send(data.data(), count_of(data), MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
    sending.wait();
}

/// Twelve times 4 MiB, between the same two buffers.
void repeated_transfer(const world& job) {
    buffer out(4_MiB);
    buffer in(4_MiB);
    for (std::size_t round = 0; round < 12; ++round) job.exchange(out, in, round);
}

} // namespace moor::test
