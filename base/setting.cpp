#include <fmt/core.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <moor/setting.hpp>

#include "base/text.hpp"

namespace moor {
namespace {

std::string_view label(source_kind kind) {
    switch (kind) {
    case source_kind::default_value:
        return "default";
    case source_kind::environment:
        return "environment";
    case source_kind::program:
        return "command line";
    case source_kind::override_file:
        return "override file";
    default:
        return "file";
    }
}

} // namespace

std::string to_string(const setting_source& source) {
    if (!source.place.empty()) return fmt::format("{} ({})", label(source.kind), source.place);
    return std::string{source.kind == source_kind::program ? "program" : label(source.kind)};
}

std::vector<setting> environment_settings(std::string_view prefix, source_kind kind) {
    std::vector<setting> found;
    // A set-user-ID host must not load plug-ins of its caller's choosing.
    if (environ == nullptr || ::getauxval(AT_SECURE) != 0) return found;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t equals = text.find('=');
        if (equals == std::string_view::npos) continue;
        const std::string_view variable = text.substr(0, equals);
        if (!same_name(variable.substr(0, prefix.size()), prefix)) continue;
        found.push_back({lower_case(variable.substr(prefix.size())),
                         std::string{text.substr(equals + 1)},
                         {kind, std::string{variable}}});
    }
    return found;
}

} // namespace moor
