#pragma once

#include <string>

namespace moor {

/// Throws the reason unless the file is a shared library for this machine whose tables all lie
/// inside it. Boost.DLL and dlopen trust those tables, and crash if they do not.
void check_elf_bounds(const std::string& path);

} // namespace moor
