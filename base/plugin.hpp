#pragma once

#include <string>
#include <string_view>

#include <moor/component.hpp>
#include <moor/error.hpp>

namespace moor {

/// The system's loader refused a sound file, as when it needs a library that this node lacks.
struct unloadable : error {
    using error::error;
};

/// Throws the reason unless the file is a sound plug-in for this version of the framework.
/// Runs none of its code.
void inspect_plugin(const std::string& path, const framework_id& framework);

/// Loads an inspected plug-in for good: exceptions and resources made by its code may outlive any
/// runtime. Throws the reason if it cannot.
const descriptor& load_plugin(const std::string& path, const framework_id& framework,
                              std::string_view name);

} // namespace moor
