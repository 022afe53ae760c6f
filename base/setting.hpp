#pragma once

#include <string>

namespace moor {

/// Where a value comes from. A later one overrules an earlier one.
enum class source_kind {
    default_value,
    system_file,
    user_file,
    param_file,
    environment,
    program,
    override_file,
};

struct setting_source {
    source_kind kind = source_kind::program;
    std::string place{}; ///< "PATH:LINE", a variable's name, or empty.
};

/// A parameter's value as someone wrote it.
struct setting {
    std::string name;
    std::string value;
    setting_source source{};
};

} // namespace moor
