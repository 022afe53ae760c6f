#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

#include <moor/node_file.hpp>
#include <moor/path_record.hpp>
#include <moor/runtime.hpp>

namespace moor {

struct path_cache_layout;

/// One port's view of the paths that a user's processes on this node share. It takes no locks, so
/// no process waits for another; a write that is torn reads as a miss. One thread at a time.
class MOOR_EXPORT path_cache {
public:
    /// The one clock that means the same in every namespace and after a reboot.
    using clock = std::chrono::system_clock;
    using lane = std::atomic<std::uint64_t>;

    static constexpr int most_lanes = 64;

    /// Drops the port's paths if its addresses are not those that the last user saw. If the file
    /// is unusable, says so and caches for this process alone. `source` must outlive this.
    path_cache(runtime& owner, const path_source& source);
    ~path_cache();

    /// Moves to a new file if the old one was deleted. Call it before each burst of other calls.
    void refresh();

    [[nodiscard]] std::optional<path_record> find(const path_destination& destination) const;
    /// Ignores a path that starts elsewhere or lies in another partition.
    void store(const path_record& path);
    void forget(const path_destination& destination);

    /// That there is no path is news only for those who were already waiting.
    void store_absence(const path_destination& destination);
    [[nodiscard]] bool absent_since(const path_destination& destination,
                                    clock::time_point start) const;

    /// Drops the port's paths, and takes up its present addresses.
    void drop_port();

    /// Which of `count` lanes a query for `destination` must take, in every process.
    [[nodiscard]] unsigned lane_number(const path_destination& destination, unsigned count) const;
    /// A word, zero at first, shared by all who query this port's subnet manager.
    [[nodiscard]] lane& lane_at(unsigned number) const;

private:
    void open();
    void register_port(bool drop);
    [[nodiscard]] std::uint64_t scope() const;

    runtime& owner_;
    const path_source& source_;
    clock::duration lifetime_;
    std::optional<node_file> file_;
    std::unique_ptr<path_cache_layout> unshared_;
    path_cache_layout* layout_ = nullptr;
    std::uint64_t addresses_ = 0; ///< A digest of the source.
    std::size_t port_index_ = 0;
};

} // namespace moor
