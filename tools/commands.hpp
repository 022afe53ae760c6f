// What each subcommand can be asked. Each run() is given the settings of `--mca` and returns the
// exit status; what it throws is printed as an error.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include <moor/runtime.hpp>

namespace moor::tools {

struct bench_request {
    std::vector<std::size_t> sizes{8, 64, 1_KiB, 8_KiB, 64_KiB, 1_MiB, 8_MiB};
    std::chrono::milliseconds time{50};
    bool json = false;
};
int run(const bench_request& asked, runtime_options options);

struct check_component_request {
    std::string framework;
    std::string name;
    std::optional<std::string> rule;
    std::chrono::milliseconds timeout{30'000};
    bool json = false;
};
int run(const check_component_request& asked, runtime_options options);

struct doctor_request {
    bool json = false;
};
int run(const doctor_request& asked, runtime_options options);

struct env_request {
    std::vector<std::string> command;
    bool json = false;
};
int run(const env_request& asked, runtime_options options);

struct info_request {
    static constexpr int highest_level = 9;

    std::optional<int> level;
    std::optional<std::string> name;
    bool parsable = false;
    bool markdown = false;
    bool json = false;
};
int run(const info_request& asked, runtime_options options);

struct new_component_request {
    std::string framework;
    std::string name;
    bool json = false;
};
int run(const new_component_request& asked, runtime_options options);

struct path_request {
    std::vector<std::string> destinations;
    std::string from;
    bool json = false;
};
int run(const path_request& asked, runtime_options options);

struct plan_request {
    std::optional<byte_size> budget;
    std::optional<int> peers;
    std::optional<int> ranks{};
    bool ipoib = false;
    bool json = false;
};
int run(const plan_request& asked, runtime_options options);

struct top_request {
    std::chrono::milliseconds interval{1000};
    bool once = false;
    bool json = false;
};
int run(const top_request& asked, runtime_options options);

} // namespace moor::tools
