#include <vector>

#include <fmt/format.h>

#include <moor/memory.hpp>
#include <moor/mpool.hpp>
#include <moor/statistics.hpp>
#include <moor/transport.hpp>

namespace moor {
namespace {

template <class Words>
std::string joined(const Words& words) {
    return words.empty() ? "none" : fmt::to_string(fmt::join(words, ","));
}

} // namespace

void statistics::note_use(const framework_id& framework, const std::string& component) {
    const std::lock_guard lock{mutex_};
    used_[std::string{framework.name}].insert(component);
}

void statistics::note_connection(const std::string& manager) {
    const std::lock_guard lock{mutex_};
    ++connections_[manager];
}

std::string statistics::used(const framework_id& framework) const {
    const auto found = used_.find(std::string{framework.name});
    return joined(found == used_.end() ? std::set<std::string>{} : found->second);
}

std::string statistics::line(std::size_t pinned_peak) const {
    const std::lock_guard lock{mutex_};
    std::vector<std::string> managers;
    for (const auto& [manager, count] : connections_) {
        managers.push_back(fmt::format("{}:{}", manager, count));
    }
    return fmt::format(
        "moor: rank={} transport={} cpc={} mpool={} memory={} hits={} misses={} evictions={} "
        "copied={} pinned_peak={}\n",
        rank.load(), used(transport::framework), joined(managers), used(mpool::framework),
        used(memory_monitor::framework), hits.load(), misses.load(), evictions.load(),
        copied.load(), pinned_peak);
}

} // namespace moor
