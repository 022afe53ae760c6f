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

statistics::copy_counter::copy_counter(statistics& owner) : owner_{owner} {
    const std::lock_guard lock{owner_.mutex_};
    owner_.copy_counters_.insert(this);
}

statistics::copy_counter::~copy_counter() {
    const std::lock_guard lock{owner_.mutex_};
    owner_.copied_by_closed_ += bytes_;
    owner_.copy_counters_.erase(this);
}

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

std::string statistics::components_used(const framework_id& framework) const {
    const std::lock_guard lock{mutex_};
    return used(framework);
}

std::uint64_t statistics::copied() const {
    const std::lock_guard lock{mutex_};
    std::uint64_t total = copied_by_closed_;
    for (const copy_counter* const open : copy_counters_) total += open->bytes_;
    return total;
}

std::uint64_t statistics::connections() const {
    const std::lock_guard lock{mutex_};
    std::uint64_t total = 0;
    for (const auto& [manager, count] : connections_) total += count;
    return total;
}

std::string statistics::line(std::size_t pinned_peak) const {
    const std::uint64_t copied_bytes = copied();
    const std::lock_guard lock{mutex_};
    std::vector<std::string> managers;
    for (const auto& [manager, count] : connections_) {
        managers.push_back(fmt::format("{}:{}", manager, count));
    }
    return fmt::format(
        "moor: rank={} transport={} cpc={} mpool={} memory={} hits={} misses={} evictions={} "
        "copied={} pinned_peak={}\n",
        rank.load(), used(transport::framework), joined(managers), used(mpool::framework),
        used(memory_monitor::framework), hits.load(), misses.load(), evictions.load(), copied_bytes,
        pinned_peak);
}

} // namespace moor
