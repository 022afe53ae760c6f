// A subcommand is one file that defines a `subcommand`, and its name in the two lists below.
#pragma once

#include <array>
#include <functional>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <moor/runtime.hpp>

namespace moor::tools {

/// Does the work, given the settings of `--mca`, and returns the exit status. What it throws is
/// printed as an error.
using action = std::function<int(runtime_options)>;

struct subcommand {
    const char* name;
    const char* summary;
    const char* example;
    /// Adds its options, other than `--mca` and `--help`.
    action (*define)(CLI::App&);
};

extern const subcommand env_command;
extern const subcommand info_command;
extern const subcommand path_command;

inline constexpr std::array subcommands{
    &env_command,
    &info_command,
    &path_command,
};

} // namespace moor::tools
