// The planner's dealings with the user: the settings that overrule it, and its arithmetic.
#include <fmt/format.h>

#include <moor/error.hpp>
#include <moor/planner.hpp>

namespace moor {
namespace {

std::string range_of(growth count) {
    return count.first == count.most ? fmt::to_string(count.first)
                                     : fmt::format("{}-{}", count.first, count.most);
}

} // namespace

void queue_params::bind(binder& bind) {
    bind(
        "cq_size", cq_size,
        "Entries of the completion queue, at least 32; 0 follows the memory budget and the traffic",
        {.level = 5, .min = 0, .max = 1 << 22});
    bind("receive_queues", receive_queues,
         "Size and number of the receive buffers in Open MPI's syntax, such as S,65536,256; by "
         "default they follow the memory budget and the traffic",
         {.level = 5});
    bind("max_connections", max_connections,
         "Most connections that are open at once, at least 2; the least recently used closes for "
         "another. 0 follows the memory budget",
         {.level = 4, .min = 0, .max = 1 << 20});
}

void queue_demand::obey(const queue_params& chosen) {
    completions = static_cast<std::uint32_t>(chosen.cq_size);
    if (completions != 0 && completions < smallest_completion_queue) {
        throw error{
            status::bad_parameter,
            fmt::format("transport_verbs_cq_size is {0}, which could overrun: {1} receives "
                        "+ {1} sends = {2} entries. Raise it, or leave it unset",
                        completions, smallest_completion_queue / 2, smallest_completion_queue)};
    }
    if (chosen.max_connections == 1) {
        throw error{status::bad_parameter,
                    "transport_verbs_max_connections is 1, but a rank needs one connection to call "
                    "with and one to be called on. Raise it, or leave it unset"};
    }
    connections = static_cast<std::uint32_t>(chosen.max_connections);
    receive_queues = parse_receive_queues(chosen.receive_queues);
}

queue_params settings_for(const queue_plan& plan) {
    return {static_cast<int>(plan.completions.most),
            to_string({.size = plan.buffer_size,
                       .buffers = plan.receive_buffers.most,
                       .first = plan.receive_buffers.first,
                       .credits = plan.credits.most}),
            static_cast<int>(plan.most_connections)};
}

std::vector<std::string> itemise(const queue_plan& plan) {
    const auto line = [&](std::size_t footprint::*part, const std::string& what) {
        return fmt::format("{:>11}{:>11}  {}", format_size(plan.fixed.*part),
                           format_size(plan.grown.*part), what);
    };
    return {
        fmt::format("{:>11}{:>11}", "At first", "At most"),
        line(&footprint::buffers,
             fmt::format("buffers: ({} in + {} out) x {} bytes", range_of(plan.receive_buffers),
                         range_of(plan.send_buffers), plan.buffer_size)),
        line(&footprint::completion_queues,
             fmt::format("completion queue: {} entries", range_of(plan.completions))),
        line(&footprint::receive_queue,
             fmt::format("receive queue: {} entries", plan.receive_buffers.most)),
        line(&footprint::queue_pairs,
             fmt::format("queue pairs: {} x {}, with {} sends each",
                         range_of({plan.queue_pairs, plan.grown_connections}),
                         format_size(plan.queue_pair_bytes), plan.send_depth)),
        fmt::format("{:>11}{:>11}  in all", format_size(plan.fixed.total()),
                    format_size(plan.grown.total())),
    };
}

std::string explain_misfit(const queue_demand& demand, const queue_plan& plan) {
    std::vector<std::string> choices;
    if (demand.completions != 0) choices.emplace_back("transport_verbs_cq_size");
    if (!demand.receive_queues.empty()) choices.emplace_back("transport_verbs_receive_queues");
    std::string text = choices.empty() ? "the smallest queues and buffers"
                                       : fmt::format("with {} as set, queues and buffers",
                                                     fmt::join(choices, " and "));
    text += fmt::format(" do not fit in {}:\n", format_size(demand.budget));
    for (const receive_queue& each : demand.receive_queues) {
        text += fmt::format("  asked for: {} buffers x {} bytes = {}{}\n", each.buffers, each.size,
                            format_size(std::size_t{each.buffers} * each.size),
                            each.per_peer ? " for each peer" : "");
    }
    return text + fmt::format("{}\nThe smallest budget that would do is {} bytes ({}).",
                              fmt::join(itemise(plan), "\n"), plan.grown.total(),
                              format_size(plan.grown.total()));
}

} // namespace moor
