#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <moor/export.hpp>

namespace moor {

/// Owns mapped pages, or nothing.
class MOOR_EXPORT mapping {
public:
    mapping() = default;
    /// Private zeroed pages, enough for `length` bytes.
    explicit mapping(std::size_t length);
    /// Part of a file, shared with others who map it.
    mapping(int descriptor, std::size_t offset, std::size_t length, bool writable);
    mapping(mapping&& other) noexcept : pages_{std::exchange(other.pages_, {})} {}
    mapping& operator=(mapping other) noexcept {
        std::swap(pages_, other.pages_);
        return *this;
    }
    ~mapping();

    [[nodiscard]] std::span<std::byte> pages() const noexcept { return pages_; }

private:
    std::span<std::byte> pages_;
};

MOOR_EXPORT std::size_t page_size() noexcept;

/// `length`, rounded up to whole pages.
inline std::size_t whole_pages(std::size_t length) noexcept {
    return (length + page_size() - 1) & ~(page_size() - 1);
}

/// Where this process and the adapters sit in the machine. Loaded on first use; thread-safe.
class MOOR_EXPORT topology {
public:
    topology();
    /// Reads the list of nodes, and where adapters sit, under another folder than /sys.
    explicit topology(std::string_view sysfs);
    ~topology();

    /// Prefers, for pages not yet touched, the NUMA node of an adapter (such as "mlx5_0") or,
    /// without one, of this process. Placement is advice: it never fails.
    void place(const mapping& memory, std::string_view adapter = {}) noexcept;

    /// Ranks adapters by their distance from this process; lower is nearer.
    [[nodiscard]] unsigned distance_to(std::string_view adapter) noexcept;

private:
    class state;
    std::unique_ptr<state> state_;
};

} // namespace moor
