#include "test/support/stats.hpp"

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace moor::test {
namespace {

constexpr std::string_view prefix = "moor: ";

bool is_stats(const std::string& line) {
    return line.starts_with("moor: rank=");
}

/// Splits "a=1 b=2", given '=' and ' '.
std::map<std::string, std::string> pairs(const std::string& text, char within, char between) {
    std::map<std::string, std::string> found;
    std::istringstream stream{text};
    for (std::string name, value;
         std::getline(stream, name, within) && std::getline(stream, value, between);) {
        found[name] = value;
    }
    return found;
}

rank_stats parse_line(const std::string& line) try {
    const auto fields = pairs(line.substr(prefix.size()), '=', ' ');
    const auto number = [&](const char* name) { return std::stoul(fields.at(name)); };
    rank_stats stats{.rank = number("rank"),
                     .transport = fields.at("transport"),
                     .cpc = {},
                     .mpool = fields.at("mpool"),
                     .memory = fields.at("memory"),
                     .hits = number("hits"),
                     .misses = number("misses"),
                     .evictions = number("evictions"),
                     .copied = number("copied"),
                     .pinned_peak = number("pinned_peak")};
    for (const auto& [manager, count] : pairs(fields.at("cpc"), ':', ',')) {
        stats.cpc[manager] = std::stoul(count);
    }
    return stats;
} catch (const std::logic_error&) {
    throw std::runtime_error{"malformed stats line: " + line};
}

} // namespace

std::vector<rank_stats> parse_stats(const std::string& text) {
    std::vector<rank_stats> all;
    std::istringstream stream{text};
    for (std::string line; std::getline(stream, line);) {
        if (is_stats(line)) all.push_back(parse_line(line));
    }
    std::ranges::sort(all, {}, &rank_stats::rank);
    return all;
}

std::string without_stats(const std::string& text) {
    std::string rest;
    std::istringstream stream{text};
    for (std::string line; std::getline(stream, line);) {
        if (!is_stats(line)) rest += line + '\n';
    }
    return rest;
}

} // namespace moor::test
