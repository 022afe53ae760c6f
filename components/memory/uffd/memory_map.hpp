#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include <moor/file_descriptor.hpp>
#include <moor/memory.hpp>

namespace moor::uffd {

/// One line of /proc/self/maps.
struct mapped_area {
    address_range pages;
    /// No file lies behind it, so nothing but this process's own calls can take its pages away.
    bool private_anonymous = false;
};

/// Asks the kernel how this process's memory is mapped.
class memory_map {
public:
    memory_map();

    /// May wrongly deny for a moment that an area is private and anonymous, but never claims it.
    std::optional<mapped_area> area_at(std::uintptr_t address);

    /// Returns whether it could read them all.
    static bool for_each_mapping(const std::function<void(address_range)>& visit);

private:
    [[nodiscard]] std::optional<mapped_area> query(std::uintptr_t address);
    [[nodiscard]] std::optional<mapped_area> scan_or_recall(std::uintptr_t address);
    [[nodiscard]] static std::optional<mapped_area> scan(std::uintptr_t address);

    file_descriptor file_;
    bool can_query_ = true;
    mapped_area last_refused_;
    std::chrono::steady_clock::time_point refused_until_;
};

} // namespace moor::uffd
