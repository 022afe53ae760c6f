#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "tools/subcommand.hpp"

namespace moor::tools {
namespace {

constexpr int usage_status = 2;

using mca_options = std::vector<std::pair<std::string, std::string>>;

std::vector<setting> settings_of(const mca_options& options) {
    std::vector<setting> settings;
    std::map<std::string, std::string> first_values;
    for (const auto& [name, value] : options) {
        if (name.find('=') != std::string::npos) {
            throw error{status::bad_parameter,
                        fmt::format("--mca {}: write NAME and VALUE as two words", name)};
        }
        const std::string& first = first_values.try_emplace(name, value).first->second;
        if (first != value) {
            throw error{status::bad_parameter,
                        fmt::format("--mca {} is given twice, as {:?} and {:?}; keep one", name,
                                    first, value)};
        }
        settings.push_back({name, value, {source_kind::program, "command line"}});
    }
    return settings;
}

int run(int count, char** arguments) {
    CLI::App app{"Runs MPI jobs through moor, and explains its settings", "moor"};
    app.set_version_flag("--version", "moor " PACKAGE_VERSION);
    app.require_subcommand(0, 1);

    mca_options mca;
    std::map<const CLI::App*, action> actions;
    for (const subcommand* const known : subcommands) {
        CLI::App& options = *app.add_subcommand(known->name, known->summary);
        options.add_option("--mca", mca, "Set a parameter; may be repeated")
            ->type_name("NAME VALUE")
            ->option_text("NAME VALUE")
            ->allow_extra_args(false);
        options.footer(fmt::format("Example:\n  {}", known->example));
        actions[&options] = known->define(options);
    }

    try {
        app.parse(count, arguments);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& failure) {
        print_message(fmt::format("{}\nRun with --help for the usage.", failure.what()));
        return usage_status;
    }
    if (app.get_subcommands().empty()) {
        fmt::print(stderr, "{}", app.help());
        return usage_status;
    }
    return actions.at(app.get_subcommands().front())({.settings = settings_of(mca)});
}

} // namespace
} // namespace moor::tools

int main(int count, char** arguments) {
    try {
        const int exit_status = moor::tools::run(count, arguments);
        moor::check_errno(std::fflush(stdout), "cannot write the output");
        return exit_status;
    } catch (const std::exception& failure) {
        moor::print_message(failure.what());
        return EXIT_FAILURE;
    }
}
