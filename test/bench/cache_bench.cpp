// Times moor's registration cache, through the C API, beside UCX's and Open MPI's.
//
//     cache_bench [WORD]    runs the workloads whose names contain WORD, or all of them
//
// The contestants take turns, and each figure is the best of many short rounds, in nanoseconds.
#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <fstream>
#include <limits>
#include <numeric>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

#include <fmt/format.h>
#include <sched.h>

#include <moor/param.hpp>
#include <moor/topology.hpp>

#include "test/bench/cache_contestants.hpp"
#include "test/mpool/remote.hpp"

namespace moor::bench {
namespace {

using clock = std::chrono::steady_clock;

enum class action { hit, hit_on_two_threads, miss, map_use_unmap, unrelated_unmap };

struct workload {
    std::string_view name;
    action timed;
    std::size_t regions;
    std::size_t length = page_size();
};

const std::array workloads{
    workload{"hit, 1 region", action::hit, 1},
    workload{"hit, 1,000 regions", action::hit, 1'000},
    workload{"hit, 100,000 regions", action::hit, 100'000},
    workload{"hit, 100,000 of 64 KiB", action::hit, 100'000, 64_KiB},
    workload{"hit, 1,000,000 regions", action::hit, 1'000'000},
    workload{"hit, two threads", action::hit_on_two_threads, 1},
    workload{"miss and evict, 16 regions", action::miss, 16},
    workload{"miss and evict, 1,000", action::miss, 1'000},
    workload{"miss and evict, 16 of 64 KiB", action::miss, 16, 64_KiB},
    workload{"miss and evict, 1,000,000", action::miss, 1'000'000},
    workload{"map, acquire, release, unmap", action::map_use_unmap, 1},
    workload{"map and unmap unrelated", action::unrelated_unmap, 1},
};

struct entrant {
    std::string_view name;
    std::unique_ptr<contestant> (*make)(std::size_t);
    std::size_t most_regions = std::numeric_limits<std::size_t>::max();
};

constexpr std::array entrants{
    entrant{"host,uffd", make_moor_with_host_reports},
    entrant{"host", make_moor_with_hooks_alone},
    entrant{"default", make_moor_by_default},
    entrant{"its call", make_system_call},
    entrant{"UCX", make_ucx},
    entrant{"Open MPI", make_open_mpi, 1'000}, // With more, it takes minutes to fill.
};

constexpr std::chrono::milliseconds warm_up_time{60};
constexpr int rounds = 15;
constexpr std::chrono::milliseconds round_time{3};

std::int64_t resident_bytes() {
    std::int64_t total = 0;
    std::int64_t resident = 0;
    std::ifstream{"/proc/self/statm"} >> total >> resident;
    return resident * static_cast<std::int64_t>(page_size());
}

/// Keeps two threads on two processors.
void bind_to_processor(int nth) {
    static const cpu_set_t allowed = [] {
        cpu_set_t set;
        ::sched_getaffinity(0, sizeof set, &set);
        return set;
    }();
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed) || nth-- != 0) continue;
        cpu_set_t one{};
        CPU_SET(cpu, &one);
        ::sched_setaffinity(0, sizeof one, &one);
    }
}

/// One contestant at one workload.
class trial {
public:
    trial(const entrant& who, const workload& work)
        : name_{who.name},
          work_{work},
          buffers_{work.timed == action::miss ? 2 * work.regions : work.regions},
          memory_{buffers_ * (work.length + page_size())},
          cache_{who.make(work.length * (work.regions + (work.timed == action::miss ? 0 : 100)))} {
        // Gaps keep the peers from merging regions.
        for (std::size_t buffer = 0; buffer != buffers_; ++buffer) {
            order_.push_back(&memory_.pages()[buffer * (work.length + page_size())]);
        }
        const std::int64_t before = resident_bytes();
        cache_->use(order_, work.length);
        bytes_per_region = (resident_bytes() - before) / static_cast<std::int64_t>(work.regions);

        while (order_.size() < 4096 || order_.size() % buffers_ != 0) {
            order_.push_back(order_[order_.size() - buffers_]);
        }
        if (work.timed != action::miss) std::ranges::shuffle(order_, std::mt19937{1});
    }

    /// Picoseconds per operation.
    std::int64_t round() {
        warm_up();
        const std::size_t pins_before = cache_->pins;
        const clock::duration time = work_.timed == action::hit_on_two_threads ? run_two() : run();
        const bool misses = work_.timed == action::miss || work_.timed == action::map_use_unmap;
        if (pins_before != 0 && cache_->pins - pins_before != (misses ? count_ : 0)) {
            throw std::runtime_error{fmt::format("{} made {} pins in {} uses", name_,
                                                 cache_->pins - pins_before, count_)};
        }
        const std::int64_t each = time.count() * 1000 / static_cast<std::int64_t>(count_);
        count_ = std::max<std::size_t>(clock::duration{round_time}.count() * 1000 / each, 1);
        return each;
    }

    std::int64_t bytes_per_region = 0;

private:
    /// This many regions fit the processor's last cache, but take several passes to win it back.
    void warm_up() {
        if (work_.timed != action::hit || work_.regions != 100'000) return;
        for (const auto end = clock::now() + warm_up_time; clock::now() < end;)
            next_ = use_from(next_);
    }

    clock::duration run() {
        const auto start = clock::now();
        if (work_.timed == action::hit || work_.timed == action::miss) {
            next_ = use_from(next_);
        } else {
            for (std::size_t left = count_; left != 0; --left) {
                const mapping fresh{work_.length};
                std::byte* const address = fresh.pages().data();
                *address = std::byte{1};
                if (work_.timed == action::map_use_unmap) cache_->use({&address, 1}, work_.length);
            }
        }
        return clock::now() - start;
    }

    /// From the earlier start to the later end, so that taking turns gains nothing.
    clock::duration run_two() {
        std::barrier ready{2};
        std::array<clock::time_point, 2> starts;
        std::array<clock::time_point, 2> ends;
        const auto work = [&](int nth) {
            bind_to_processor(nth);
            ready.arrive_and_wait();
            starts.at(nth) = clock::now();
            use_from(0);
            ends.at(nth) = clock::now();
        };
        std::thread second{work, 1};
        std::thread{work, 0}.join();
        second.join();
        return std::ranges::max(ends) - std::ranges::min(starts);
    }

    std::size_t use_from(std::size_t next) {
        for (std::size_t left = count_; left != 0;) {
            const std::size_t batch = std::min(left, order_.size() - next);
            cache_->use(std::span{order_}.subspan(next, batch), work_.length);
            next = (next + batch) % order_.size();
            left -= batch;
        }
        return next;
    }

    std::string_view name_;
    workload work_;
    std::size_t buffers_;
    mapping memory_;
    std::unique_ptr<contestant> cache_;
    std::vector<std::byte*> order_;
    std::size_t next_ = 0;
    std::size_t count_ = 16;
};

void compare(const workload& work) {
    std::vector<std::unique_ptr<test::remote<trial>>> trials;
    std::vector<std::int64_t> bytes;
    for (const entrant& who : entrants) {
        if (work.regions > who.most_regions) break;
        const auto& added = trials.emplace_back(std::make_unique<test::remote<trial>>(
            [&] { return std::make_unique<trial>(who, work); }));
        bytes.push_back(added->call([](trial& own, std::int64_t) { return own.bytes_per_region; }));
    }
    std::array<double, entrants.size()> best{};
    best.fill(std::numeric_limits<double>::infinity());
    std::vector<std::size_t> turns(trials.size());
    std::iota(turns.begin(), turns.end(), 0);
    std::mt19937 random{1};
    for (int round = -2; round != rounds; ++round) { // The first two find the length of a round.
        std::ranges::shuffle(turns, random); // Each inherits the processor's caches from the last.
        for (const std::size_t who : turns) {
            const auto each =
                trials[who]->call([](trial& own, std::int64_t) { return own.round(); });
            if (round >= 0) best[who] = std::min(best[who], static_cast<double>(each) / 1000);
        }
    }
    const auto [reported, hooked, by_default, its_call, ucx, open_mpi] = best;
    const auto columns =
        fmt::format("{:>10.1f}", fmt::join(std::span{best}.first(trials.size()), ""));
    fmt::print("{:<29}{:<60}{:>12.2f}{:>12.2f}\n", work.name, columns,
               std::min(ucx, open_mpi) / reported, by_default / its_call);
    if (work.timed == action::hit && work.regions >= 100'000 && work.length == page_size()) {
        fmt::print("{:<29}{:>10}\n", "  bytes per region", fmt::join(bytes, ""));
    }
}

} // namespace
} // namespace moor::bench

int main(int count, char** arguments) try {
    using namespace moor::bench;
    fmt::print("{:<29}", "ns per operation");
    for (const entrant& who : entrants) fmt::print("{:>10}", who.name);
    fmt::print("{:>12}{:>12}\n", "peer/moor", "over call");
    for (const workload& work : workloads) {
        if (count < 2 || work.name.find(arguments[1]) != std::string_view::npos) compare(work);
    }
    return 0;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "cache_bench: %s\n", failure.what());
    return 1;
}
