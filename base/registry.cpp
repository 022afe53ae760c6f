#include "base/registry.hpp"

#include <filesystem>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "base/plugin.hpp"

namespace moor {

namespace fs = std::filesystem;

registry::registry(std::span<const framework_id> frameworks, std::vector<std::string> folders,
                   help_desk& help)
    : folders_{std::move(folders)}, help_{help} {
    std::set<fs::path> searched;
    for (const std::string& folder : folders_) {
        // Absolute, since the host may change its folder before a plug-in is needed.
        std::error_code failure;
        const fs::path place = fs::canonical(folder, failure);
        if (failure || !searched.insert(place).second) continue;
        for (fs::directory_iterator file{place, failure}; file != fs::directory_iterator{};
             file.increment(failure)) {
            const std::string stem = file->path().stem();
            if (stem.starts_with("mca_") && file->path().extension() == ".so") {
                add_file(frameworks, file->path(), stem);
            }
        }
    }
}

std::vector<std::string> registry::names(const framework_id& framework) const {
    std::vector<std::string> found;
    if (const auto known = frameworks_.find(framework.name); known != frameworks_.end()) {
        for (const auto& named : known->second) found.push_back(named.first);
    }
    return found;
}

const loaded_component& registry::load(const framework_id& framework, const std::string& name) {
    const std::lock_guard lock{loading_};
    entry& wanted = frameworks_.at(framework.name).at(name);
    for (const std::string& path : std::exchange(wanted.untried_files, {})) {
        if (wanted.outcome.code == nullptr) try_file(path, framework, name, wanted.outcome);
    }
    return wanted.outcome;
}

void registry::add_file(std::span<const framework_id> frameworks, const std::string& path,
                        std::string_view stem) {
    for (const framework_id& framework : frameworks) {
        const std::string prefix = fmt::format("mca_{}_", framework.name);
        if (!stem.starts_with(prefix) || stem == prefix) continue;
        const std::string name{stem.substr(prefix.size())};
        frameworks_[framework.name][name].untried_files.push_back(path);
        return;
    }
    strays_.push_back({path, "its name is not mca_FRAMEWORK_NAME.so for any framework of moor's"});
}

void registry::try_file(const std::string& path, const framework_id& framework,
                        const std::string& name, loaded_component& outcome) {
    try {
        inspect_plugin(path, framework);
        outcome.code = &load_plugin(path, framework, name);
        outcome.file = path;
    } catch (const unloadable& failure) {
        // Like any component that declines, it is mentioned only if it is missed.
        outcome.skipped.push_back({path, failure.what()});
    } catch (const std::exception& failure) {
        outcome.skipped.push_back({path, failure.what()});
        help_.show_uncounted(
            {"skipped-plugin", path, fmt::format("skipped {}: {}", path, failure.what())});
    }
}

} // namespace moor
