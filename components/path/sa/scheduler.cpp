#include "components/path/sa/scheduler.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace moor::sa {
namespace {

using namespace std::chrono_literals;

// The pause between polls doubles for as long as nothing happens.
constexpr std::chrono::microseconds shortest_pause = 50us;
constexpr std::chrono::microseconds longest_pause = 20ms;

path_result no_such_path(const path_source& source) {
    return {.cause = fmt::format("the subnet administrator knows of none in partition {:#06x}; "
                                 "check the address, and that its port is active",
                                 source.pkey)};
}

bool same_place(const path_destination& one, const path_destination& other) {
    return one.lid == other.lid && one.gid == other.gid;
}

} // namespace

void query_params::bind(binder& bind) {
    constexpr std::chrono::milliseconds hour = 1h;
    bind("timeout", timeout, "How long a search for a path may take, retries included",
         {.level = 4, .min = 1, .max = hour.count()});
    bind("first_retry", first_retry,
         "Most time before a query that met silence or BUSY is first repeated; it then doubles",
         {.min = 1, .max = hour.count()});
    bind("longest_retry", longest_retry, "Where the doubling of path_sa_first_retry stops",
         {.min = 1, .max = hour.count()});
    bind("max_queries", max_queries,
         "Most queries that this user's processes on the node have in flight to a subnet manager",
         {.level = 4, .min = 1, .max = path_cache::most_lanes});
}

scheduler::scheduler(const query_params& params, const path_resources& port, channel& administrator)
    : params_{params},
      source_{port.source},
      guard_{port.guard},
      cache_{*port.cache},
      administrator_{administrator},
      rules_{params.first_retry, params.longest_retry},
      waiting_(static_cast<std::size_t>(params.max_queries)) {}

path_search scheduler::start(const path_destination& destination, path_handler on_done) {
    if (source_.sm_lid == 0) {
        throw error{status::unreachable, "this port knows of no subnet manager; is one running?"};
    }
    if (!timer_ || pause_ > shortest_pause) poll_after(0us);
    auto handler = std::make_shared<path_handler>(std::move(on_done));
    waiting_[cache_.lane_number(destination, static_cast<unsigned>(waiting_.size()))].push_back(
        {destination, handler, path_cache::clock::now(), clock::now() + params_.timeout});
    return {.waiting = std::move(handler)};
}

void scheduler::poll_after(std::chrono::microseconds pause) {
    pause_ = pause;
    timer_ = guard_.after(pause, [this] { poll(); });
}

void scheduler::poll() {
    cache_.refresh();
    const std::uint32_t first_id = next_id_;
    while (const auto received = administrator_.receive()) take_in(*received);
    for (unsigned lane = 0; lane < waiting_.size(); ++lane) advance(lane);
    std::erase_if(in_flight_,
                  [now = clock::now()](const auto& sent) { return sent.second.expiry < now; });

    // Before the handlers, so that one that throws strands nobody.
    if (!ended_.empty() || next_id_ != first_id) {
        poll_after(shortest_pause);
    } else if (!in_flight_.empty() || !std::ranges::all_of(waiting_, &std::deque<search>::empty)) {
        poll_after(std::clamp(2 * pause_, shortest_pause, longest_pause));
    }
    while (!ended_.empty()) {
        const ending next = std::move(ended_.front());
        ended_.pop_front();
        if (const auto handler = next.handler.lock()) (*handler)(next.result);
    }
}

void scheduler::take_in(const answer& received) {
    const auto found = in_flight_.extract(received.id);
    if (!found || is_stale(found.mapped(), received)) return;
    if (received.says == answer::kind::busy) {
        last_busy_ = clock::now();
        return; // The lane stays closed, as after silence.
    }
    const query& asked = found.mapped();
    path_result result = record(asked, received);
    rules_.release(cache_.lane_at(asked.lane), asked.held, path_cache::clock::now());

    const auto& line = waiting_[asked.lane];
    if (!line.empty() && same_place(line.front().destination, asked.destination)) {
        end_first(asked.lane, std::move(result));
    }
}

/// Whether the port has changed since the query.
bool scheduler::is_stale(const query& asked, const answer& received) const {
    return asked.sm_lid != source_.sm_lid ||
           (received.says == answer::kind::found &&
            (received.path.slid != source_.lid || received.path.sgid != source_.gid));
}

path_result scheduler::record(const query& asked, const answer& received) {
    if (received.says == answer::kind::no_path) {
        cache_.store_absence(asked.destination);
        return no_such_path(source_);
    }
    if (received.says == answer::kind::refused) {
        return {.cause = fmt::format("the subnet administrator refused with status {:#06x}; see "
                                     "its log, or set path=local to do without it",
                                     received.status)};
    }
    if (received.path.dlid == 0 || received.path.mtu == ibv_mtu{}) {
        return {.cause =
                    "the subnet administrator's answer has no LID or no MTU; set "
                    "path=local to do without it"};
    }
    cache_.store(received.path);
    return {.path = received.path};
}

void scheduler::advance(unsigned lane) {
    auto& line = waiting_[lane];
    std::optional<lane_lease> held;
    while (!line.empty()) {
        if (line.front().handler.expired()) {
            line.pop_front();
        } else if (auto result = outcome(line.front())) {
            end_first(lane, std::move(*result));
        } else if (held) {
            try {
                ask(lane, line.front().destination, *held);
                return;
            } catch (const error& failure) {
                end_first(lane, {.cause = failure.what()});
            }
        } else {
            // With the lane it looks once more: the last holder may just have stored this path.
            held = rules_.take(cache_.lane_at(lane), path_cache::clock::now());
            if (!held) return;
        }
    }
    if (held) rules_.release(cache_.lane_at(lane), *held, path_cache::clock::now());
}

std::optional<path_result> scheduler::outcome(const search& waiting) const {
    if (const auto path = cache_.find(waiting.destination)) {
        return path_result{.path = path, .origin = "cache"};
    }
    if (cache_.absent_since(waiting.destination, waiting.started)) return no_such_path(source_);
    if (clock::now() < waiting.deadline) return std::nullopt;

    const bool was_busy = last_busy_ >= waiting.deadline - params_.timeout;
    return path_result{
        .cause = fmt::format("the subnet administrator at LID {} {} {} ms (path_sa_timeout); "
                             "check the subnet manager, or set path=local to do without it",
                             source_.sm_lid, was_busy ? "stayed busy for" : "did not answer within",
                             params_.timeout.count())};
}

void scheduler::ask(unsigned lane, const path_destination& destination, const lane_lease& held) {
    // An answer is still welcome after its lease has run out.
    const std::uint32_t id = next_id_++;
    administrator_.send(id, destination, params_.timeout);
    in_flight_.emplace(
        id, query{destination, lane, held, source_.sm_lid, clock::now() + params_.timeout});
}

void scheduler::end_first(unsigned lane, path_result result) {
    auto& line = waiting_[lane];
    ended_.push_back({line.front().handler, std::move(result)});
    line.pop_front();
}

} // namespace moor::sa
