// moor info: components and parameters.
#include <cstdlib>
#include <memory>
#include <optional>
#include <sstream>
#include <string>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <moor/context.hpp>

#include "tools/subcommand.hpp"

namespace moor::tools {
namespace {

constexpr int users_level = 3;
constexpr int highest_level = 9;

struct request {
    std::optional<int> level;
    std::optional<std::string> name;
    bool parsable = false;
    bool json = false;
};

std::string readable(const parameter_info& parameter, const std::string& value) {
    if (value.empty()) return "\"\"";
    const bool is_size = parameter.type.starts_with("size") && std::isdigit(value.front()) != 0;
    if (!is_size) return value;
    const std::size_t bytes = std::stoull(value);
    return bytes < 1_KiB ? value : fmt::format("{} ({})", value, format_size(bytes));
}

void print_wrapped(const std::string& text) {
    constexpr std::size_t width = 80;
    const std::string indent = "     ";
    std::string line = indent;
    std::istringstream words{text};
    for (std::string word; words >> word; line += ' ' + word) {
        if (line != indent && line.size() + word.size() >= width) {
            fmt::print("{}\n", std::exchange(line, indent));
        }
    }
    fmt::print("{}\n", line);
}

void print_readable(const catalog& found, std::size_t hidden) {
    fmt::print("moor {}\n\nComponents\n", PACKAGE_VERSION);
    for (const component_info& one : found.components) {
        fmt::print("  {:<17} {}\n", one.framework + '/' + one.name, one.summary);
    }
    if (found.components.empty()) fmt::print("  none found; see component_path\n");

    if (!found.skipped.empty()) fmt::print("\nSkipped plug-ins\n");
    for (const skipped_plugin& one : found.skipped) {
        fmt::print("  {}\n", one.file);
        print_wrapped(one.reason);
    }

    fmt::print("\nParameters\n");
    for (const parameter_info& one : found.parameters) {
        std::string origin = to_string(one.source);
        if (one.source.kind != source_kind::default_value) {
            origin = fmt::format("from {}; default {}", origin, readable(one, one.default_value));
        }
        fmt::print("  {} = {}  [{}, {}]\n", one.name, readable(one, one.value), one.type, origin);
        print_wrapped(one.help);
    }
    if (hidden > 0) fmt::print("\n--level {} shows {} more parameters.\n", highest_level, hidden);
}

/// Quoted and escaped if it could be mistaken for more than one field or line.
std::string field(const std::string& text) {
    const std::string escaped = fmt::format("{:?}", text);
    const bool plain = escaped.size() == text.size() + 2 && text.find(':') == std::string::npos;
    return plain ? text : escaped;
}

void print_parsable(const catalog& found) {
    fmt::print("moor:version:full:{}\n", PACKAGE_VERSION);
    for (const component_info& one : found.components) {
        const std::string start = fmt::format("mca:{}:{}", one.framework, field(one.name));
        fmt::print("{}:version:api:{}\n", start, field(one.api));
        fmt::print("{}:summary:{}\n", start, field(one.summary));
        fmt::print("{}:file:{}\n", start, field(one.file));
    }
    for (const skipped_plugin& one : found.skipped) {
        fmt::print("skipped:{}:{}\n", field(one.file), field(one.reason));
    }
    for (const parameter_info& one : found.parameters) {
        const auto print = [&](std::string_view key, const std::string& value) {
            fmt::print("mca:{}:{}:param:{}:{}:{}\n", one.framework.empty() ? "mca" : one.framework,
                       one.component.empty() ? "base" : one.component, one.name, key, field(value));
        };
        print("value", one.value);
        print("source", to_string(one.source));
        print("default", one.default_value);
        print("level", std::to_string(one.level));
        print("help", one.help);
        print("type", one.type);
    }
}

using json = nlohmann::ordered_json;

json json_of(const parameter_info& one) {
    return {{"name", one.name},
            {"framework", one.framework},
            {"component", one.component},
            {"type", one.type},
            {"value", one.value},
            {"default", one.default_value},
            {"source", to_string(one.source)},
            {"level", one.level},
            {"help", one.help}};
}

json json_of(const catalog& found) {
    json result{{"version", PACKAGE_VERSION},
                {"components", json::array()},
                {"skipped", json::array()},
                {"parameters", json::array()}};
    for (const component_info& one : found.components) {
        result["components"].push_back({{"framework", one.framework},
                                        {"name", one.name},
                                        {"api", one.api},
                                        {"summary", one.summary},
                                        {"file", one.file}});
    }
    for (const skipped_plugin& one : found.skipped) {
        result["skipped"].push_back({{"file", one.file}, {"reason", one.reason}});
    }
    for (const parameter_info& one : found.parameters) result["parameters"].push_back(json_of(one));
    return result;
}

/// A file's name, for one, need not be UTF-8.
std::string text_of(const json& document) {
    return document.dump(2, ' ', false, json::error_handler_t::replace);
}

int run(const request& asked, runtime_options options) {
    catalog found = runtime{moor_blueprint(), std::move(options)}.list();
    if (asked.name) {
        const parameter_info& one = found.at(*asked.name);
        fmt::print("{}\n", asked.json ? text_of(json_of(one)) : one.value);
        return EXIT_SUCCESS;
    }

    const int level =
        asked.level.value_or(asked.json || asked.parsable ? highest_level : users_level);
    const std::size_t hidden = std::erase_if(found.parameters, [&](const parameter_info& one) {
        return one.level > level && one.source.kind == source_kind::default_value;
    });
    if (asked.json) {
        fmt::print("{}\n", text_of(json_of(found)));
    } else if (asked.parsable) {
        print_parsable(found);
    } else {
        print_readable(found, hidden);
    }
    return EXIT_SUCCESS;
}

action define(CLI::App& options) {
    const auto asked = std::make_shared<request>();
    options
        .add_option("--level", asked->level,
                    "Show parameters that are set, and others up to this level: 1 to 3 serve "
                    "users (the default), 4 to 6 tuners, 7 to 9 developers")
        ->option_text("N")
        ->check(CLI::Range(1, highest_level));
    CLI::Option* const get =
        options.add_option("--get", asked->name, "Print one parameter's value")
            ->option_text("NAME");
    CLI::Option* const as_json =
        options.add_flag("--json", asked->json, "Print everything as JSON");
    options
        .add_flag("--parsable", asked->parsable, "Print everything as ompi_info --parsable does")
        ->excludes(get, as_json);
    return [asked](runtime_options given) { return run(*asked, std::move(given)); };
}

} // namespace

const subcommand info_command{
    "info", "Show the components, and the parameters with their values and sources",
    "moor info --level 9\n  moor info --mca memory_budget 1.5g --get memory_budget", define};

} // namespace moor::tools
