#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include <moor/lane.hpp>
#include <moor/path.hpp>
#include <moor/path_cache.hpp>

#include "components/path/sa/channel.hpp"

namespace moor::sa {

struct query_params {
    std::chrono::milliseconds timeout = std::chrono::seconds{10};
    std::chrono::milliseconds first_retry = default_first_lease;
    std::chrono::milliseconds longest_retry = default_longest_lease;
    int max_queries = default_lanes;

    void bind(binder& bind);
};

/// Sees searches through: each waits for its lane, and then asks, unless a neighbour's answer has
/// reached the cache meanwhile. Neighbours cannot wake it, so it polls, and only while it has work.
class scheduler {
public:
    scheduler(const query_params& params, const path_resources& port, channel& administrator);

    path_search start(const path_destination& destination, path_handler on_done);

private:
    using clock = std::chrono::steady_clock;

    struct search {
        path_destination destination;
        std::weak_ptr<path_handler> handler;
        path_cache::clock::time_point started;
        clock::time_point deadline;
    };

    struct query {
        path_destination destination;
        unsigned lane;
        lane_lease held;
        std::uint16_t sm_lid;
        clock::time_point expiry;
    };

    struct ending {
        std::weak_ptr<path_handler> handler;
        path_result result;
    };

    void poll_after(std::chrono::microseconds pause);
    void poll();
    void take_in(const answer& received);
    [[nodiscard]] bool is_stale(const query& asked, const answer& received) const;
    [[nodiscard]] path_result record(const query& asked, const answer& received);
    void advance(unsigned lane);
    [[nodiscard]] std::optional<path_result> outcome(const search& waiting) const;
    void ask(unsigned lane, const path_destination& destination, const lane_lease& held);
    void end_first(unsigned lane, path_result result);

    query_params params_;
    const path_source& source_;
    strand& guard_;
    path_cache& cache_;
    channel& administrator_;
    lane_rules rules_;

    std::vector<std::deque<search>> waiting_; ///< For each lane, oldest first.
    std::map<std::uint32_t, query> in_flight_;
    std::deque<ending> ended_;
    std::uint32_t next_id_ = std::random_device{}();
    clock::time_point last_busy_ = clock::time_point::min();
    std::chrono::microseconds pause_{};
    subscription timer_;
};

} // namespace moor::sa
