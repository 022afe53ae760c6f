#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include <moor/error.hpp>

namespace moor::tools {

/// A new, private folder, which goes away with all that is in it.
class scratch_folder {
public:
    explicit scratch_folder(const std::string& parent)
        : path_{parent.empty() ? parent : parent + "/.moor-XXXXXX"} {
        if (::mkdtemp(path_.data()) == nullptr) throw_errno("cannot write in \"" + parent + '"');
    }
    scratch_folder(const scratch_folder&) = delete;
    scratch_folder& operator=(const scratch_folder&) = delete;
    ~scratch_folder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

private:
    std::string path_;
};

} // namespace moor::tools
