// contrib/rdma-vm -- test/bench/connect_bench [PORT ADDRESS]
//
// The time from wanting a connection until its first message has arrived: with each of moor's
// managers, with bare librdmacm, and with UCX. The defaults name the guest's port.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>
#include <vector>

#include <fmt/core.h>

#include "test/bench/connect_contestants.hpp"

namespace {

using namespace moor::bench;

constexpr int turns = 3;
constexpr std::array gaps{std::chrono::milliseconds{20}, std::chrono::milliseconds{0}};

struct entry {
    std::string name;
    std::function<std::unique_ptr<connect_contestant>()> make;
    double best = 0;
};

/// `gap` is idle time before each connection, in which a contestant may prepare for it.
double median_microseconds(connect_contestant& contestant, std::chrono::milliseconds gap) {
    std::vector<std::chrono::duration<double, std::micro>> times;
    while (times.size() < connections_per_turn) {
        std::this_thread::sleep_for(gap);
        const auto start = std::chrono::steady_clock::now();
        contestant.connect();
        times.emplace_back(std::chrono::steady_clock::now() - start);
    }
    std::ranges::sort(times);
    return times[times.size() / 2].count();
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 1 && argc != 3) {
        std::fputs("usage: connect_bench [PORT ADDRESS], such as mlx5_0:1 192.0.2.1\n", stderr);
        return 2;
    }
    const std::string port = argc == 3 ? argv[1] : "rxe0:1";
    const std::string address = argc == 3 ? argv[2] : "192.0.2.1";
    std::vector<entry> entries{{"librdmacm", [&] { return make_librdmacm(address); }},
                               {"UCX", [&] { return make_ucx(port); }}};
    for (const std::string manager : {"ibcm", "oob", "rdmacm"}) {
        entries.push_back({"moor " + manager, [=] { return make_moor(manager, port); }});
    }
    for (const std::chrono::milliseconds gap : gaps) {
        for (int turn = 0; turn < turns; ++turn) {
            for (entry& each : entries) {
                const double median = median_microseconds(*each.make(), gap);
                each.best = turn == 0 ? median : std::min(each.best, median);
            }
        }
        fmt::print("Median of {} connections {} ms apart, best of {} turns\n", connections_per_turn,
                   gap.count(), turns);
        fmt::print("{:12} {:>8} {:>12} {:>8}\n", "", "µs", "/ librdmacm", "/ UCX");
        for (const entry& each : entries) {
            fmt::print("{:12} {:8.0f} {:12.2f} {:8.2f}\n", each.name, each.best,
                       each.best / entries[0].best, each.best / entries[1].best);
        }
    }
} catch (const std::exception& failure) {
    std::fprintf(stderr, "connect_bench: %s\n", failure.what());
    return 1;
}
