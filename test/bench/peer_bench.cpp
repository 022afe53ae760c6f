// contrib/rdma-vm -- test/bench/peer_bench
//
// The memory that a rank spends on each peer that it has reached over verbs, and never talked to.
#include <cstdio>
#include <fstream>

#include <fmt/core.h>
#include <malloc.h>

#include <moor/messenger.hpp>
#include <moor/rte_host.hpp>
#include <moor/topology.hpp>

namespace {

using namespace moor;

constexpr std::uint32_t peers = 100'000;
constexpr double target = 64;

struct no_program final : recipient {
    void receive(endpoint& /*from*/, message_tag /*tag*/, byte_view /*data*/) noexcept override {}
    void lost(endpoint& /*peer*/, const std::string& /*reason*/) noexcept override {}
};

double allocated_bytes() {
    const struct mallinfo2 heap = ::mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
}

double resident_bytes() {
    std::size_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages >> pages;
    return static_cast<double>(pages * page_size());
}

} // namespace

int main() try {
    context owner{{.settings = {{"transport", "verbs"}}}};
    no_program program;
    bytes card; // A real one, which stands for every peer's.
    messenger link{owner, program,
                   host_rte_resources{{{0, 0}, peers + 1, 1},
                                      [&](byte_view own) { card.assign(own.begin(), own.end()); },
                                      [&](process_name /*peer*/) { return card; }}};

    const double allocated_before = allocated_bytes();
    const double resident_before = resident_bytes();
    for (std::uint32_t rank = 1; rank <= peers; ++rank) link.reach({0, rank});
    const double allocated = (allocated_bytes() - allocated_before) / peers;
    const double resident = (resident_bytes() - resident_before) / peers;

    fmt::print("Each of {} unconnected peers: {:.1f} bytes allocated, {:.1f} resident; target {}\n",
               peers, allocated, resident, target);
    return allocated <= target && resident <= target ? 0 : 1;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "peer_bench: %s\n", failure.what());
    return 1;
}
