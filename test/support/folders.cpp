#include "test/support/folders.hpp"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <string>
#include <system_error>

namespace moor::test {

namespace fs = std::filesystem;

fs::path installed(std::string_view relative) {
    return fs::path{MOOR_PREFIX} / relative;
}

fs::path built(std::string_view relative) {
    return fs::path{MOOR_BUILD} / relative;
}

fs::path source(std::string_view relative) {
    return (fs::path{MOOR_SOURCE} / relative).lexically_normal();
}

temporary_folder::temporary_folder() {
    std::string name = fs::temp_directory_path() / "moor-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
        throw std::system_error{errno, std::generic_category(), name};
    }
    path_ = name;
}

temporary_folder::~temporary_folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

fs::path temporary_folder::write(const fs::path& relative, std::string_view content) {
    auto file = path_ / relative;
    fs::create_directories(file.parent_path());
    std::ofstream stream;
    stream.exceptions(std::ios::failbit | std::ios::badbit);
    stream.open(file, std::ios::binary);
    stream << content << std::flush;
    return file;
}

} // namespace moor::test
