#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

#include <hwloc.h>
#include <hwloc/linux.h>

#include <moor/topology.hpp>

namespace moor {
namespace {

namespace fs = std::filesystem;

using bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
using hwloc_handle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// ACPI's figures, for firmware that gives none.
constexpr unsigned local_distance = 10;
constexpr unsigned remote_distance = 20;

bitmap empty_bitmap() {
    bitmap made{hwloc_bitmap_alloc(), hwloc_bitmap_free};
    if (!made) throw std::bad_alloc{};
    return made;
}

bool has_several_nodes(const fs::path& sysfs) {
    std::string online; // Such as "0", "0-3" or "0,2".
    std::ifstream{sysfs / "devices/system/node/online"} >> online;
    return online.find_first_of("-,") != std::string::npos;
}

/// Only processors and NUMA nodes: caches and I/O devices are slow to discover.
hwloc_handle load_nodes() {
    hwloc_topology_t raw = nullptr;
    const bool made = hwloc_topology_init(&raw) == 0;
    hwloc_handle machine{made ? raw : nullptr, hwloc_topology_destroy};
    if (!made) return machine;
    hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
    // A node's processors are those of the object that it hangs from.
    hwloc_topology_set_type_filter(raw, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    // Otherwise hwloc visits every processor with the program's thread.
    hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(raw) != 0) machine.reset();
    return machine;
}

} // namespace

class topology::state {
public:
    explicit state(fs::path sysfs) : sysfs_{std::move(sysfs)} {}

    /// Null where there is nothing to choose, which spares most ranks hwloc's start-up.
    hwloc_topology_t machine() {
        std::call_once(loaded_, [this] {
            if (has_several_nodes(sysfs_)) machine_ = load_nodes();
        });
        return machine_.get();
    }

    /// The nodes next to the processors that this thread may run on.
    bitmap own_nodes() {
        const auto processors = empty_bitmap();
        hwloc_get_cpubind(machine(), processors.get(), HWLOC_CPUBIND_THREAD);
        return nodes_of(processors);
    }

    bitmap adapter_nodes(std::string_view adapter) {
        const auto processors = empty_bitmap();
        const auto mask = sysfs_ / "class/infiniband" / adapter / "device/local_cpus";
        hwloc_linux_read_path_as_cpumask(mask.c_str(), processors.get());
        return nodes_of(processors);
    }

    bool is_everywhere(const bitmap& nodes) {
        return hwloc_bitmap_isequal(nodes.get(), hwloc_topology_get_topology_nodeset(machine())) !=
               0;
    }

    unsigned mean_distance(const bitmap& from, const bitmap& to) {
        hwloc_distances_s* found = nullptr;
        unsigned count = 1;
        hwloc_distances_get_by_type(machine(), HWLOC_OBJ_NUMANODE, &count, &found,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0);
        const auto release = [this](auto* table) { hwloc_distances_release(machine(), table); };
        const std::unique_ptr<hwloc_distances_s, decltype(release)> table{found, release};

        hwloc_uint64_t sum = 0;
        hwloc_uint64_t pairs = 0;
        for (auto* here : objects(from)) {
            for (auto* there : objects(to)) {
                hwloc_uint64_t out = here == there ? local_distance : remote_distance;
                hwloc_uint64_t back = 0;
                if (table) hwloc_distances_obj_pair_values(table.get(), here, there, &out, &back);
                sum += out;
                ++pairs;
            }
        }
        return pairs == 0 ? local_distance : static_cast<unsigned>(sum / pairs);
    }

private:
    /// What sits nowhere in particular, as a software adapter does, is next to every node.
    bitmap nodes_of(const bitmap& processors) {
        auto nodes = empty_bitmap();
        hwloc_cpuset_to_nodeset(machine(), processors.get(), nodes.get());
        if (hwloc_bitmap_iszero(nodes.get()) != 0) {
            hwloc_bitmap_copy(nodes.get(), hwloc_topology_get_topology_nodeset(machine()));
        }
        return nodes;
    }

    std::vector<hwloc_obj_t> objects(const bitmap& nodes) {
        std::vector<hwloc_obj_t> found;
        hwloc_obj_t node = nullptr;
        while ((node = hwloc_get_next_obj_by_type(machine(), HWLOC_OBJ_NUMANODE, node)) !=
               nullptr) {
            if (hwloc_bitmap_isset(nodes.get(), node->os_index) != 0) found.push_back(node);
        }
        return found;
    }

    fs::path sysfs_;
    std::once_flag loaded_;
    hwloc_handle machine_{nullptr, hwloc_topology_destroy};
};

topology::topology() : topology{"/sys"} {}

topology::topology(std::string_view sysfs) : state_{std::make_unique<state>(sysfs)} {}

topology::~topology() = default;

void topology::place(const mapping& memory, std::string_view adapter) noexcept try {
    if (state_->machine() == nullptr) return;
    auto nodes = adapter.empty() ? state_->own_nodes() : state_->adapter_nodes(adapter);
    if (state_->is_everywhere(nodes)) nodes = state_->own_nodes();
    if (state_->is_everywhere(nodes)) return; // The first touch knows better.
    // Without HWLOC_MEMBIND_STRICT, a full node lets pages come from another.
    hwloc_set_area_membind(state_->machine(), memory.pages().data(), memory.pages().size(),
                           nodes.get(), HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
} catch (const std::exception&) {
    return; // The pages work wherever they land.
}

unsigned topology::distance_to(std::string_view adapter) noexcept try {
    if (state_->machine() == nullptr) return local_distance;
    return state_->mean_distance(state_->own_nodes(), state_->adapter_nodes(adapter));
} catch (const std::exception&) {
    return remote_distance;
}

} // namespace moor
