#pragma once

#include <gmock/gmock.h>

#include "test/support/folders.hpp"
#include "test/support/process.hpp"

namespace moor::test {

/// The installed moor, moved to a folder of the test's own, and a user with an empty home.
class installed_tree : public testing::Test {
protected:
    installed_tree() {
        namespace fs = std::filesystem;
        fs::create_directories(prefix);
        fs::create_directories(home);
        for (const char* const part : {"bin", "lib"}) {
            fs::copy(installed(part), prefix / part,
                     fs::copy_options::recursive | fs::copy_options::copy_symlinks);
        }
    }

    /// Runs the moved command.
    outcome moor(words arguments) {
        arguments.insert(arguments.begin(), command_path);
        return run({.arguments = arguments, .environment = environment});
    }

    /// Runs a script in which `moor` is the moved command.
    outcome shell(const std::string& script) {
        return run({.arguments = {"sh", "-ec", "PATH=$0:$PATH; " + script, prefix / "bin"},
                    .environment = environment});
    }

    temporary_folder folder;
    const std::filesystem::path prefix = folder.path() / "moved tree";
    const std::filesystem::path home = folder.path() / "home";
    const std::string command_path = prefix / "bin/moor";
    variables environment{{"HOME", home}, {"MOOR_MCA_component_path", std::nullopt}};
};

/// Matches a run that failed with only an error, which has all these parts.
template <class... Parts>
auto refuses(const Parts&... parts) {
    using namespace testing;
    return AllOf(Field(&outcome::status, Ne(0)), Field(&outcome::out, ""),
                 Field(&outcome::err, AllOf(StartsWith("moor: "), HasSubstr(parts)...)));
}

/// Matches a run that succeeded with this output and no message.
inline auto prints(const testing::Matcher<const std::string&>& output) {
    using namespace testing;
    return AllOf(Field(&outcome::status, 0), Field(&outcome::out, output),
                 Field(&outcome::err, ""));
}

} // namespace moor::test
