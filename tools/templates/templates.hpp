// What `moor new-component` writes: the files of common/, and over them those of the framework's
// folder. THE_FRAMEWORK, THE_NAME and THE_LIBRARIES are replaced, in the files' names too.
#pragma once

#include <map>
#include <string_view>

namespace moor::tools {

/// Each file's text, by its path from here. The build copies them into the command.
const std::map<std::string_view, std::string_view>& templates();

} // namespace moor::tools
