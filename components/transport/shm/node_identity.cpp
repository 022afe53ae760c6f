#include "components/transport/shm/node_identity.hpp"

#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <moor/error.hpp>

namespace moor::shm {

std::string node_identity() {
    std::string boot;
    // A sandbox may hide it from every rank. After a mishap this one would seem to be elsewhere.
    if (!(std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot) && errno != ENOENT &&
        errno != EACCES) {
        throw_errno("cannot read /proc/sys/kernel/random/boot_id");
    }
    utsname system{};
    check_errno(::uname(&system), "uname");
    return fmt::format("{} {} {} {}", boot, &system.nodename[0],
                       std::filesystem::read_symlink("/proc/self/ns/net").string(), ::geteuid());
}

} // namespace moor::shm
