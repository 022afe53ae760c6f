// Times how processes get pinned memory back from each other.
//
//     cache_node_bench [io_uring | rdma_cgroup | node_budget]    the limit that they share
#include <algorithm>
#include <map>
#include <thread>

#include <fmt/format.h>

#include "test/mpool/rdma_cgroup.hpp"

namespace moor::test {
namespace {

using microseconds = std::chrono::duration<double, std::micro>;

constexpr std::size_t samples = 50;

/// `measure` gives an acquire's time and outcome.
template <class Measure>
void report(std::string_view name, bool expected, Measure measure) {
    std::vector<double> times;
    while (times.size() != samples) {
        const auto [time, granted] = measure();
        if (granted != expected) throw std::runtime_error{std::string{name} + ": wrong outcome"};
        times.push_back(microseconds{time}.count());
    }
    std::ranges::sort(times);
    fmt::print("{:<44}median {:6.0f} us, worst {:6.0f} us\n", name, times[samples / 2],
               times.back());
}

void take_from_a_sleeper(limit_maker limit) {
    const neighbourhood node{limit, 8, 2};
    report("256 KiB from a sleeping neighbour", true, [&] {
        node[0].hold_first(8);
        node[0].hold_first(0);
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
        return node[1].time_use(0);
    });
}

void be_refused(limit_maker limit) {
    const neighbourhood node{limit, 14, 8};
    for (std::size_t member = 1; member != 8; ++member) node[member].hold_first(2);
    report("refusal, with seven neighbours holding all", false,
           [&] { return node[0].time_use(0); });
}

void compete(limit_maker limit, std::size_t buffers) {
    constexpr std::int64_t acquires = 250;
    const neighbourhood node{limit, buffers, 8};
    const auto start = std::chrono::steady_clock::now();
    const std::int64_t refused = node.compete(acquires);
    const microseconds time = std::chrono::steady_clock::now() - start;
    fmt::print("eight hold two each, with room for {:<9}{} of {} refused, {:.0f} us each\n",
               buffers, refused, 8 * acquires, time.count() / (8 * acquires));
}

} // namespace
} // namespace moor::test

int main(int count, char** arguments) try {
    using namespace moor::test;
    const std::map<std::string, limit_maker> limits{{"io_uring", make_uring_limit},
                                                    {"node_budget", make_node_budget},
                                                    {"rdma_cgroup", make_rdma_cgroup}};
    const auto limit = limits.find(count > 1 ? arguments[1] : "io_uring");
    if (limit == limits.end())
        throw std::runtime_error{"name io_uring, node_budget or rdma_cgroup"};
    take_from_a_sleeper(limit->second);
    be_refused(limit->second);
    compete(limit->second, 16);
    compete(limit->second, 24);
    return 0;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "cache_node_bench: %s\n", failure.what());
    return 1;
}
