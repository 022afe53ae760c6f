// moor path: resolves destinations as a job would.
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <moor/path.hpp>

#include "tools/path_ends.hpp"
#include "tools/subcommand.hpp"

namespace moor::tools {
namespace {

struct request {
    std::vector<std::string> destinations;
    std::string from;
    bool json = false;
};

struct lookup {
    std::string text;
    path_destination destination;
    path_search search{};
};

/// Starts every search, and waits until each has its result.
void resolve(context& owner, const path_source& source, std::vector<lookup>& lookups) {
    strand guard{owner.service()};
    std::condition_variable_any ended;
    std::unique_lock lock{guard};
    path_finder finder{owner, guard, source};
    std::size_t waiting = 0;
    for (lookup& one : lookups) {
        one.search = finder.find(one.destination, [&](const path_result& result) {
            one.search.result = result;
            if (--waiting == 0) ended.notify_one();
        });
        if (!one.search.result) ++waiting;
    }
    ended.wait(lock, [&] { return waiting == 0; });
}

unsigned bytes_in(ibv_mtu mtu) {
    return 128U << mtu;
}

void print_line(const path_record& path) {
    fmt::print("dlid={} dgid={} sl={} mtu={} pkey={:#06x} slid={} sgid={}\n", path.dlid,
               format_gid(path.dgid), path.sl, bytes_in(path.mtu), path.pkey, path.slid,
               format_gid(path.sgid));
}

nlohmann::ordered_json json_of(const std::string& destination, const path_result& result) {
    if (!result.path) return {{"destination", destination}, {"error", result.failure}};
    const path_record& path = *result.path;
    return {{"destination", destination},
            {"dlid", path.dlid},
            {"dgid", format_gid(path.dgid)},
            {"sl", path.sl},
            {"mtu", bytes_in(path.mtu)},
            {"pkey", path.pkey},
            {"slid", path.slid},
            {"sgid", format_gid(path.sgid)},
            {"rate", path.rate},
            {"packet_lifetime", path.packet_lifetime},
            {"hop_limit", path.hop_limit},
            {"traffic_class", path.traffic_class},
            {"flow_label", path.flow_label},
            {"origin", result.origin}};
}

int run(const request& asked, runtime_options options) {
    std::vector<lookup> lookups;
    lookups.reserve(asked.destinations.size());
    for (const std::string& text : asked.destinations) {
        lookups.push_back({text, parse_destination(text)});
    }
    context owner{std::move(options)};
    const path_source source = find_source(asked.from);
    resolve(owner, source, lookups);

    auto document = nlohmann::ordered_json::array();
    std::map<std::string, std::vector<std::string>> failed_by_cause;
    for (const lookup& one : lookups) {
        const path_result& result = one.search.result.value();
        if (!result.path) failed_by_cause[result.cause].push_back(to_string(one.destination));
        if (asked.json) {
            document.push_back(json_of(one.text, result));
        } else if (result.path) {
            print_line(*result.path);
        }
    }
    if (asked.json) {
        fmt::print("{}\n", document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    }
    for (const auto& [cause, failed] : failed_by_cause) {
        print_message(fmt::format("no path from {}:{} to {}: {}", source.device, source.port,
                                  fmt::join(failed, ", "), cause));
    }
    return failed_by_cause.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

action define(CLI::App& options) {
    const auto asked = std::make_shared<request>();
    options.add_option("DESTINATION", asked->destinations, "A LID, a GID, or LID@GID")->required();
    options.add_option("--from", asked->from, "Start at this port, not at the first active one")
        ->option_text("DEVICE[:PORT]");
    options.add_flag("--json", asked->json, "Print JSON");
    return [asked](runtime_options given) { return run(*asked, std::move(given)); };
}

} // namespace

const subcommand path_command{"path", "Resolve LIDs or GIDs as a job would",
                              "moor path 7 0x1c fe80::2:c903:1:2345", define};

} // namespace moor::tools
