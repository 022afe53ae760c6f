#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace moor::test {

/// A figure from /proc/self/status, such as "Threads" or, in KiB, "VmPin".
inline std::size_t process_figure(const std::string& name) {
    std::ifstream status{"/proc/self/status"};
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(name + ':')) return std::stoul(line.substr(name.size() + 1));
    }
    throw std::runtime_error{"the kernel does not show " + name};
}

inline std::size_t open_descriptors() {
    const std::filesystem::directory_iterator all{"/proc/self/fd"};
    return static_cast<std::size_t>(std::distance(begin(all), end(all)));
}

/// Segments, the node's files and an adapter's queues.
inline std::size_t shared_mappings() {
    std::ifstream maps{"/proc/self/maps"};
    std::size_t count = 0;
    for (std::string line; std::getline(maps, line);) count += line[line.find(' ') + 4] == 's';
    return count;
}

/// What a process could leak, as text to compare.
inline std::string holdings() {
    return std::to_string(open_descriptors()) + " descriptors, " +
           std::to_string(process_figure("Threads")) + " threads, " +
           std::to_string(shared_mappings()) + " shared mappings, " +
           std::to_string(process_figure("VmPin")) + " KiB pinned";
}

} // namespace moor::test
