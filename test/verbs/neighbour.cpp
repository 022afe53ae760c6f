// neighbour READY-FILE [RANKS]
//
// Fills a registration cache with idle regions, or connects so many ranks to each other. Then it
// makes the file, and only computes.
#include <cstdio>
#include <fstream>
#include <string>

#include <unistd.h>

#include <moor/topology.hpp>

#include "test/verbs/bare_rank.hpp"

using namespace moor;

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) return 2;
    const auto ranks = static_cast<std::uint32_t>(argc == 3 ? std::stoul(argv[2]) : 2);
    test::bare_job job{ranks, {{"transport_verbs_if_include", "rxe0,siw0"}}};
    if (argc == 3 && !job.all_to_all(1)) return 1;
    channel& way = job[0].to(job[1]);
    mpool& pool = *job[0].locked([&](transport&) { return &way.domain()->pool(); });

    // The pages are too far apart to merge.
    const mapping memory{256 * page_size()};
    for (std::size_t start = 0; argc == 2 && start < memory.pages().size();
         start += 4 * page_size()) {
        if (!lease(pool, memory.pages().subspan(start, 1), access_rights::local_write)) return 1;
    }
    std::ofstream{argv[1]}.close();
    ::pause();
} catch (const std::exception& failure) {
    std::fputs(failure.what(), stderr);
    return 1;
}
