// neighbour READY-FILE
//
// Fills a registration cache with idle regions, makes the file, and then only computes.
#include <cstdio>
#include <fstream>

#include <unistd.h>

#include <moor/topology.hpp>

#include "test/verbs/bare_rank.hpp"

using namespace moor;

int main(int argc, char** argv) try {
    if (argc != 2) return 2;
    test::bare_job job{2, {{"transport_verbs_if_include", "rxe0,siw0"}}};
    channel& way = job[0].to(job[1]);
    mpool& pool = *job[0].locked([&](transport&) { return &way.domain()->pool(); });

    // The pages are too far apart to merge.
    const mapping memory{256 * page_size()};
    for (std::size_t start = 0; start < memory.pages().size(); start += 4 * page_size()) {
        if (!lease(pool, memory.pages().subspan(start, 1), access_rights::local_write)) return 1;
    }
    std::ofstream{argv[1]}.close();
    ::pause();
} catch (const std::exception& failure) {
    std::fputs(failure.what(), stderr);
    return 1;
}
