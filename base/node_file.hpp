// A small file through which one user's processes on a node share state:
//
//     moor::node_file file{runtime.read<moor::node_file_params>(), {"ledger", 1, sizeof(ledger)}};
//     ledger& shared = file.as<ledger>();
//
// A new file is all zeros, so zeros must be a valid state. Nothing here locks, and whoever writes
// may be killed at any instant: use atomics, and check what you read. Tests keep to themselves by
// setting the parameter node_directory.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include <moor/file_descriptor.hpp>
#include <moor/param.hpp>

namespace moor {

struct node_file_params {
    std::string directory = "/dev/shm";

    void bind(binder& bind) {
        bind("node_directory", directory,
             "Folder of the files that a user's processes on one node share; it must be local to "
             "the node",
             {.level = 6});
    }
};

struct node_file_format {
    std::string_view name;
    unsigned version; ///< Raise it whenever the layout changes.
    std::size_t size;
};

/// Maps DIRECTORY/moor-NAME-vVERSION-UID, which only its user can open. If someone else has taken
/// that name, the user's processes agree on another.
class MOOR_EXPORT node_file {
public:
    /// The contents start this far into the file, which is also their alignment.
    static constexpr std::size_t header_size = 64;

    /// Opens or creates the file, with all its space reserved, and never waits for anybody. One
    /// with the wrong size, header or permissions is replaced. Throws if the folder is unusable.
    node_file(const node_file_params& where, const node_file_format& format);

    /// Whether some process has made the file.
    static bool exists(const node_file_params& where, const node_file_format& format);

    template <class Layout>
    [[nodiscard]] Layout& as() const noexcept {
        static_assert(alignof(Layout) <= header_size);
        return *reinterpret_cast<Layout*>(start_.get() + header_size);
    }

    /// False once the file has been deleted, replaced or resized: open it anew to rejoin the
    /// others. A deleted file stays usable meanwhile. Costs a system call.
    [[nodiscard]] bool is_current() const noexcept;

    /// For locks, such as F_OFD_SETLK. Each node_file has an open file description of its own.
    [[nodiscard]] int descriptor() const noexcept { return file_.get(); }
    [[nodiscard]] const std::string& path() const noexcept { return path_; }

private:
    struct MOOR_EXPORT unmapper {
        std::size_t length;
        void operator()(std::byte* start) const noexcept;
    };

    bool attach(const node_file_format& format);

    std::string path_;
    file_descriptor file_;
    std::unique_ptr<std::byte, unmapper> start_;
};

} // namespace moor
