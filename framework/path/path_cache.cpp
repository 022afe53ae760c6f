#include <fmt/format.h>

#include <moor/path.hpp>
#include <moor/path_cache.hpp>

#include "framework/path/cache_layout.hpp"

namespace moor {
namespace {

using clock = path_cache::clock;

std::int64_t stamp(clock::time_point time) {
    return std::chrono::nanoseconds{time.time_since_epoch()}.count();
}

std::uint64_t key_of(std::uint64_t scope, const path_destination& destination) {
    return destination.has_gid() ? digest(scope, destination.gid) : digest(scope, destination.lid);
}

/// An entry from the future means that the clock was set back, so its age is unknown.
std::optional<cache_entry> find_since(const path_cache_layout& layout, std::uint64_t scope,
                                      const path_destination& destination,
                                      clock::time_point start) {
    const auto entry = layout.find(key_of(scope, destination));
    const bool fits = entry && entry->scope == scope && entry->stored_at >= stamp(start) &&
                      entry->stored_at <= stamp(clock::now());
    return fits ? entry : std::nullopt;
}

} // namespace

void path_params::bind(binder& bind) {
    constexpr std::chrono::milliseconds year = std::chrono::days{365};
    bind("cache_lifetime", cache_lifetime,
         "How long a path in the node's cache is trusted; 0 asks afresh every time",
         {.level = 4, .min = 0, .max = year.count()});
}

path_cache::path_cache(runtime& owner, const path_source& source)
    : owner_{owner},
      source_{source},
      lifetime_{owner.read<path_params>("path_base_").cache_lifetime} {
    open();
}

path_cache::~path_cache() = default;

void path_cache::open() {
    try {
        file_ = node_file{owner_.read<node_file_params>(), path_cache_format};
        layout_ = &file_->as<path_cache_layout>();
    } catch (const error& failure) {
        unshared_ = std::make_unique<path_cache_layout>();
        layout_ = unshared_.get();
        file_.reset();
        owner_.help().show(
            {"path-cache", "",
             fmt::format("paths are not shared on this node, which loads the subnet manager: {}",
                         failure.what())});
    }
    register_port(false);
}

void path_cache::refresh() {
    if (file_ && !file_->is_current()) open();
}

void path_cache::drop_port() {
    register_port(true);
}

void path_cache::register_port(bool drop) {
    const std::uint64_t identity = digest(source_.gid, partition(source_.pkey));
    addresses_ = digest(identity, source_.lid, source_.sm_lid);
    port_record wanted{.tag = static_cast<std::uint16_t>(identity >> 48U | 1U),
                       .addresses = static_cast<std::uint16_t>(addresses_),
                       .generation = 0};

    // After a whole round of others' records, it takes over the first.
    auto& ports = layout_->ports;
    for (std::size_t step = 0; step <= ports.size();) {
        port_index_ = (identity + step) % ports.size();
        port_record found = ports[port_index_];
        if (found.tag != wanted.tag && found.tag != 0 && step < ports.size()) {
            ++step;
            continue;
        }
        if (!drop && found.tag == wanted.tag && found.addresses == wanted.addresses) return;
        wanted.generation = found.generation + 1;
        if (ports[port_index_].compare_exchange_strong(found, wanted)) return;
    }
}

std::uint64_t path_cache::scope() const {
    return digest(addresses_, layout_->ports[port_index_].load().generation);
}

std::optional<path_record> path_cache::find(const path_destination& destination) const {
    const auto entry = find_since(*layout_, scope(), destination, clock::now() - lifetime_);
    if (!entry || known_mtu(entry->mtu) == ibv_mtu{}) return std::nullopt;
    const bool has_moved = destination.lid != 0 && destination.lid != entry->dlid &&
                           destination.shares_subnet(source_);
    if (has_moved) return std::nullopt;
    return path_record{.sgid = source_.gid,
                       .dgid = entry->dgid,
                       .slid = entry->slid,
                       .dlid = entry->dlid,
                       .pkey = entry->pkey,
                       .sl = entry->sl,
                       .mtu = known_mtu(entry->mtu),
                       .rate = entry->rate,
                       .packet_lifetime = entry->packet_lifetime,
                       .hop_limit = entry->hop_limit,
                       .traffic_class = entry->traffic_class,
                       .flow_label = entry->flow_label};
}

void path_cache::store(const path_record& path) {
    if (path.sgid != source_.gid || partition(path.pkey) != partition(source_.pkey)) return;
    const std::uint64_t present = scope();
    const path_destination by_gid{.gid = path.dgid};
    cache_entry entry{.key = key_of(present, by_gid),
                      .scope = present,
                      .stored_at = stamp(clock::now()),
                      .dgid = path.dgid,
                      .flow_label = path.flow_label,
                      .dlid = path.dlid,
                      .slid = path.slid,
                      .pkey = path.pkey,
                      .sl = path.sl,
                      .mtu = static_cast<std::uint8_t>(path.mtu),
                      .rate = path.rate,
                      .packet_lifetime = path.packet_lifetime,
                      .hop_limit = path.hop_limit,
                      .traffic_class = path.traffic_class};
    layout_->store(entry);
    if (!by_gid.shares_subnet(source_)) return; // The LID is then a router's.
    entry.key = key_of(present, {.lid = path.dlid});
    layout_->store(entry);
}

void path_cache::forget(const path_destination& destination) {
    const std::uint64_t present = scope();
    const std::uint64_t key = key_of(present, destination);
    if (const auto entry = layout_->find(key)) {
        layout_->erase(key_of(present, {.lid = entry->dlid}));
        layout_->erase(key_of(present, {.gid = entry->dgid}));
    }
}

// An absence has a key of its own, so that a wrong pair of LID and GID says nothing of either.
void path_cache::store_absence(const path_destination& destination) {
    cache_entry entry{};
    entry.scope = digest(scope(), destination.lid);
    entry.key = key_of(entry.scope, destination);
    entry.stored_at = stamp(clock::now());
    layout_->store(entry);
}

bool path_cache::absent_since(const path_destination& destination, clock::time_point start) const {
    return find_since(*layout_, digest(scope(), destination.lid), destination, start).has_value();
}

unsigned path_cache::lane_number(const path_destination& destination, unsigned count) const {
    return static_cast<unsigned>(key_of(addresses_, destination) % count);
}

path_cache::lane& path_cache::lane_at(unsigned number) const {
    // Apart for each subnet manager, so that a silent one does not hold up another fabric.
    const std::uint64_t first = digest(subnet_prefix(source_.gid), source_.sm_lid);
    return layout_->lanes[(first + number) % layout_->lanes.size()];
}

} // namespace moor
