// One job, in which threads move random data while its memory and its limits change under it.
// The environment picks the transport. MOOR_TEST_SEED gives other choices.
#include <algorithm>
#include <cstring>
#include <deque>
#include <random>
#include <thread>

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <moor/budget.hpp>
#include <moor/topology.hpp>

#include "test/faults/holdings.hpp"
#include "test/messaging/local_job.hpp"
#include "test/support/folders.hpp"
#include "test/support/process.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

constexpr std::uint32_t ranks = 3;
constexpr std::size_t arena_bytes = 1_MiB;

class dice {
public:
    explicit dice(std::uint64_t seed) : source_{seed} {}

    std::uint64_t any() { return source_(); }
    std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(any() % limit); }
    /// Each power of two from 16 up is as likely as another.
    std::size_t size_up_to(std::size_t most) {
        return 1 + below(most >> below(std::bit_width(most) - 4));
    }

private:
    std::mt19937_64 source_;
};

/// A thread's share of the work.
class worker final : private completion {
public:
    worker(local_job& job, message_tag tag, std::uint64_t seed)
        : job_{job}, tag_{tag}, dice_{seed} {}

    void work() {
        for (int step = 0; step < 12 && !testing::Test::HasFailure(); ++step) {
            const std::uint32_t from = dice_.below(ranks);
            const std::uint32_t to = (from + 1 + dice_.below(ranks - 1)) % ranks;
            const std::uint32_t choice = dice_.below(8);
            choice < 2 ? send(from, to) : choice == 2 ? count(from, to) : transfer(from, to);
        }
    }

    /// As a child of fork may, which must not show in the parent.
    void scribble() {
        for (const mapping& arena : arenas_) std::ranges::fill(arena.pages(), std::byte{0xee});
    }

    /// The messages that have yet to be checked, by sender and receiver.
    std::array<std::array<std::deque<bytes>, ranks>, ranks> sent;

private:
    void complete(status outcome) noexcept override { outcome_ = outcome; }

    bool succeeds() {
        const auto start = clock::now();
        job_.run_until([&] {
            if (clock::now() - start > 5ms) std::this_thread::sleep_for(100us);
            return outcome_ != status::not_available;
        });
        const status outcome = outcome_.exchange(status::not_available);
        EXPECT_EQ(outcome, status::success);
        if (outcome == status::not_available) std::abort(); // moor still has its buffers.
        return outcome == status::success;
    }

    void send(std::uint32_t from, std::uint32_t to) {
        const bytes& data =
            sent[from][to].emplace_back(pattern(dice_.size_up_to(128_KiB), dice_.any()));
        if (!job_[from].link().send(job_[from].to(to), tag_, {}, data, *this)) succeeds();
    }

    void count(std::uint32_t from, std::uint32_t to) {
        const std::uint64_t start = dice_.any();
        std::uint64_t word = start;
        std::uint64_t before = 0;
        const auto exposed = job_[to].link().expose(bytes_of(word), access_rights::remote_atomic);
        job_[from].link().update(job_[from].to(to), place_in(exposed, &word), {.operand = 7},
                                 std::as_writable_bytes(std::span{&before, 1}), *this);
        EXPECT_TRUE(succeeds() && before == start && word == start + 7);
    }

    void transfer(std::uint32_t from, std::uint32_t to) {
        const std::size_t length = dice_.size_up_to(arena_bytes);
        std::array<bytes, 2> heap;
        const std::span<std::byte> source = buffer(length, arenas_[0], heap[0]);
        const std::span<std::byte> target = buffer(length, arenas_[1], heap[1]);
        const bytes data = pattern(length, dice_.any());
        std::ranges::copy(data, source.begin());

        const bool gets = dice_.below(2) == 0;
        const byte_view theirs = gets ? source : target;
        const auto exposed = job_[to].link().expose(
            theirs, gets ? access_rights::remote_read : access_rights::remote_write,
            dice_.below(3) == 0 ? pinning::on_request : pinning::now_if_room);
        const remote_address place = place_in(exposed, theirs.data());
        gets ? job_[from].link().get(job_[from].to(to), place, target, *this)
             : job_[from].link().put(job_[from].to(to), place, source, *this);
        EXPECT_TRUE(succeeds() && std::memcmp(target.data(), data.data(), length) == 0)
            << (gets ? "a get of " : "a put of ") << length << " bytes";
    }

    /// Often where an earlier one lay, and often with other pages there now.
    std::span<std::byte> buffer(std::size_t length, const mapping& arena, bytes& heap) {
        if (dice_.below(4) == 0) return heap = bytes(length);
        const std::size_t offset = dice_.below(2) == 0 ? 0 : dice_.below(arena_bytes - length + 1);
        const std::size_t first = (offset + dice_.below(length)) & ~(page_size() - 1);
        replace(arena.pages().subspan(first, whole_pages(dice_.size_up_to(arena_bytes - first))));
        return arena.pages().subspan(offset, length);
    }

    void replace(std::span<std::byte> pages) {
        const auto map = [&](std::byte* place, int flags) {
            return ::mmap(place, pages.size(), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
        };
        switch (dice_.below(6)) {
        case 0:
            ASSERT_EQ(map(pages.data(), MAP_FIXED), pages.data());
            break;
        case 1:
            ASSERT_EQ(::madvise(pages.data(), pages.size(), MADV_DONTNEED), 0);
            break;
        case 2:
            ASSERT_EQ(::mremap(map(nullptr, 0), pages.size(), pages.size(),
                               MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()),
                      pages.data());
            break;
        default:
            break;
        }
    }

    local_job& job_;
    message_tag tag_;
    dice dice_;
    std::array<mapping, 2> arenas_{mapping{arena_bytes}, mapping{arena_bytes}};
    std::atomic<status> outcome_{status::not_available}; ///< Any thread may complete it.
};

class soak {
public:
    soak() {
        for (message_tag tag = 0; tag < 3; ++tag) workers_.emplace_back(job_, tag, dice_.any());
    }
    soak(const soak&) = delete;
    soak& operator=(const soak&) = delete;
    ~soak() { ::setrlimit(RLIMIT_MEMLOCK, &memlock_); }

    void round() {
        {
            std::vector<std::jthread> threads;
            for (worker& each : workers_) threads.emplace_back([&each] { each.work(); });
            if (dice_.below(3) == 0) fork_and_scribble();
            change_limits();
        }
        check_messages();
    }

private:
    static std::uint64_t seed() {
        const char* const given = ::secure_getenv("MOOR_TEST_SEED");
        return given != nullptr ? std::stoull(given) : 1;
    }

    static rlimit memlock() {
        rlimit now{};
        ::getrlimit(RLIMIT_MEMLOCK, &now);
        return now;
    }

    void fork_and_scribble() {
        const pid_t child = check_errno(::fork(), "fork");
        if (child == 0) {
            for (worker& each : workers_) each.scribble();
            ::_exit(0);
        }
        int status = -1;
        ::waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
    }

    /// The kernel's limit, of which moor is not told, and the part of the budget that is left.
    void change_limits() {
        const rlimit lowered{
            dice_.below(2) == 0 ? memlock_.rlim_max : memlock_.rlim_max / 8 * dice_.below(8),
            memlock_.rlim_max};
        check_errno(::setrlimit(RLIMIT_MEMLOCK, &lowered), "setrlimit");
        memory_budget& budget = job_[0].owner().budget();
        taken_.reset();
        if (dice_.below(2) == 0)
            taken_ = budget.reserve(dice_.below(budget.room_for_regions() + 1));
    }

    void check_messages() {
        for (std::uint32_t to = 0; to < ranks; ++to) {
            std::size_t due = 0;
            for (const worker& each : workers_) {
                for (const auto& from : each.sent) due += from[to].size();
            }
            std::vector<letter>& inbox = job_[to].inbox;
            job_.run_until([&] { return inbox.size() >= due; });
            for (const auto& [peer, reason] : job_[to].losses) ADD_FAILURE() << reason;
            ASSERT_EQ(inbox.size(), due);
            for (const letter& arrived : std::exchange(inbox, {})) {
                std::deque<bytes>& expected = workers_.at(arrived.tag).sent.at(arrived.from)[to];
                ASSERT_TRUE(!expected.empty() && arrived.data == expected.front());
                expected.pop_front();
            }
        }
    }

    dice dice_{seed()};
    temporary_folder node_;
    local_job job_{ranks, {{"node_directory", node_.path()}}};
    const rlimit memlock_ = memlock();
    std::deque<worker> workers_;
    std::optional<memory_budget::reservation> taken_;
};

TEST(Soak, BrieflyMovesEveryByteAndLeavesNothing) {
    const auto run = [](int rounds) {
        soak job;
        for (int round = 0; round < rounds && !HasFailure(); ++round) job.round();
    };
    run(1); // librdmacm keeps its devices open for good.
    const std::size_t descriptors = open_descriptors();
    run(8);
    EXPECT_EQ(open_descriptors(), descriptors);
    EXPECT_EQ(process_figure("VmPin"), 0U);
}

TEST(Runtime, ThatLoadsMoorLateKeepsItsSignals) {
    const outcome result =
        run({{built("test/faults/late_host"), built("test/faults/.libs/late_job.so")}});
    EXPECT_EQ(result.status, 0) << result;
}

/// The most that was seen between the rounds of one period. Sizes are in KiB.
struct footprint {
    std::size_t resident = 0;
    std::size_t heap = 0;
    std::size_t pinned = 0;
    std::size_t descriptors = 0;

    void sample() {
        const struct mallinfo2 allocator = ::mallinfo2();
        resident = std::max(resident, process_figure("RssAnon") + process_figure("RssShmem"));
        heap = std::max(heap, (allocator.uordblks + allocator.hblkhd) / 1_KiB);
        pinned = std::max(pinned, process_figure("VmPin"));
        descriptors = std::max(descriptors, open_descriptors());
    }
};

TEST(Soak, KeepsMemoryFlatForTwentyMinutes) {
    soak job;
    std::array<footprint, 10> periods{};
    std::size_t rounds = 0;
    fmt::print("minute  rounds  resident KiB  heap KiB  pinned KiB  descriptors\n");
    for (int minute = 0; footprint & period : periods) {
        for (const auto end = clock::now() + 2min; clock::now() < end; ++rounds) {
            const auto start = clock::now();
            job.round();
            ASSERT_FALSE(HasFailure()) << "in round " << rounds;
            period.sample();
            // So that what waits for an idle job happens too.
            std::this_thread::sleep_for(std::min<clock::duration>(3 * (clock::now() - start), 2s));
        }
        fmt::print("{:6}{:8}{:14}{:10}{:12}{:13}\n", minute += 2, rounds, period.resident,
                   period.heap, period.pinned, period.descriptors);
        std::fflush(stdout);
    }
    const auto grows_by_at_most = [&](std::size_t footprint::*figure, std::size_t slack) {
        const auto most = [&](std::span<const footprint> some) {
            return std::ranges::max(some, {}, figure).*figure;
        };
        return most(std::span{periods}.last(3)) <= most(std::span{periods}.first(3)) + slack;
    };
    EXPECT_TRUE(grows_by_at_most(&footprint::heap, 128));
    EXPECT_TRUE(grows_by_at_most(&footprint::resident, 2048));
    EXPECT_TRUE(grows_by_at_most(&footprint::descriptors, 0));
}

} // namespace
} // namespace moor::test
