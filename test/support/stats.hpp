// The line that each rank prints with `--mca stats 1`.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace moor::test {

struct rank_stats {
    std::size_t rank = 0;
    std::string transport;                  ///< As printed, such as "shm,verbs".
    std::map<std::string, std::size_t> cpc; ///< Connections by manager.
    std::string mpool;
    std::string memory;
    std::size_t hits = 0;
    std::size_t misses = 0;
    std::size_t evictions = 0;
    std::size_t copied = 0;
    std::size_t pinned_peak = 0;
};

/// The stats lines among the lines of `text`, in order of rank. Throws if one is malformed.
std::vector<rank_stats> parse_stats(const std::string& text);

/// The other lines.
std::string without_stats(const std::string& text);

} // namespace moor::test
