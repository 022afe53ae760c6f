// Where a test finds things, and where it may write.
#pragma once

#include <filesystem>
#include <string_view>

namespace moor::test {

/// A file of the installed moor, such as "bin/moor". contrib/run-tests installs before it tests.
std::filesystem::path installed(std::string_view relative);
/// A file in the build folder, such as "test/mpi/scenarios".
std::filesystem::path built(std::string_view relative);
/// A file in the source folder.
std::filesystem::path source(std::string_view relative);

/// A new, empty folder that goes away with all that is in it.
class temporary_folder {
public:
    temporary_folder();
    temporary_folder(const temporary_folder&) = delete;
    temporary_folder& operator=(const temporary_folder&) = delete;
    ~temporary_folder();

    [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

    /// Writes a file, with any folders that lead to it, and returns its path.
    std::filesystem::path write(const std::filesystem::path& relative, std::string_view content);

private:
    std::filesystem::path path_;
};

} // namespace moor::test
