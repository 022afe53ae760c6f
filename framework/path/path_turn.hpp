#pragma once

#include <chrono>
#include <optional>

#include <moor/lane.hpp>
#include <moor/path.hpp>

namespace moor {

/// The wait for a lane, and then its lease, for a query that the kernel is to make.
class path_turn {
public:
    path_turn(path_cache& cache, strand& guard, const path_destination& destination,
              bool may_use_cache);
    path_turn(const path_turn&) = delete;
    path_turn& operator=(const path_turn&) = delete;
    ~path_turn();

    /// A neighbour's answer; a result without a path if the lane is now ours; or nothing yet.
    [[nodiscard]] std::optional<path_result> look();
    /// Keeps looking, since neighbours cannot wake it. The handler may destroy this.
    void wait(path_handler on_done);

private:
    [[nodiscard]] path_cache::lane& lane() const;
    [[nodiscard]] std::optional<path_record> cached() const;
    void release();

    path_cache& cache_;
    strand& guard_;
    path_destination destination_;
    bool may_use_cache_;
    lane_rules rules_{default_first_lease, default_longest_lease};
    std::optional<lane_lease> held_;
    std::chrono::microseconds pause_{50};
    subscription timer_;
};

} // namespace moor
