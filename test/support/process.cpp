#include "test/support/process.hpp"

#include <csignal>
#include <fstream>
#include <memory>
#include <sstream>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

namespace moor::test {
namespace {

using namespace std::chrono_literals;

constexpr int timeout_status = 124;
constexpr int signal_status = 128;

/// Unlike a pipe, a file needs no reader, and a process that lingers cannot hold the test up.
file_descriptor capture_file() {
    file_descriptor file{::memfd_create("output", MFD_CLOEXEC)};
    if (!file || ::fcntl(file.get(), F_SETFL, O_APPEND) != 0) {
        throw std::system_error{errno, std::generic_category(), "cannot capture output"};
    }
    return file;
}

std::string contents(const file_descriptor& file) {
    std::ostringstream text;
    text << std::ifstream{"/proc/self/fd/" + std::to_string(file.get())}.rdbuf();
    return text.str();
}

words environment_with(const variables& changes) {
    words entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string inherited{*entry};
        if (!changes.contains(inherited.substr(0, inherited.find('=')))) {
            entries.push_back(inherited);
        }
    }
    for (const auto& [name, value] : changes) {
        if (value) entries.push_back(name + '=' + *value);
    }
    return entries;
}

std::vector<char*> null_terminated(words& list) {
    std::vector<char*> pointers;
    for (auto& word : list) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    return pointers;
}

pid_t spawn(const command& to_run, int out, int err) {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)>
        actions_owner{&actions, ::posix_spawn_file_actions_destroy};
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    if (!to_run.folder.empty()) {
        ::posix_spawn_file_actions_addchdir_np(&actions, to_run.folder.c_str());
    }

    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    const std::unique_ptr<posix_spawnattr_t, int (*)(posix_spawnattr_t*)> attributes_owner{
        &attributes, ::posix_spawnattr_destroy};
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    auto arguments = to_run.arguments;
    auto environment = environment_with(to_run.environment);
    pid_t child = 0;
    const int failure =
        ::posix_spawnp(&child, arguments.at(0).c_str(), &actions, &attributes,
                       null_terminated(arguments).data(), null_terminated(environment).data());
    if (failure != 0) {
        throw std::system_error{failure, std::generic_category(), "cannot run " + arguments[0]};
    }
    return child;
}

} // namespace

std::ostream& operator<<(std::ostream& stream, const outcome& result) {
    return stream << "status " << result.status << (result.timed_out ? " (timed out)" : "")
                  << "\n--- standard output\n"
                  << result.out << "--- standard error\n"
                  << result.err;
}

process::process(const command& to_run)
    : out_{capture_file()},
      err_{capture_file()},
      deadline_{clock::now() + to_run.deadline},
      id_{spawn(to_run, out_.get(), err_.get())} {}

process::~process() {
    if (!status_) stop();
}

outcome process::wait() {
    const bool timed_out = !ends_by(deadline_);
    if (timed_out) stop();
    return {timed_out ? timeout_status : *status_, timed_out, contents(out_), contents(err_)};
}

bool process::ends_by(clock::time_point limit) noexcept {
    while (!status_) {
        int raw = 0;
        if (::waitpid(id_, &raw, WNOHANG) == id_) {
            status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : signal_status + WTERMSIG(raw);
        } else if (clock::now() < limit) {
            std::this_thread::sleep_for(5ms);
        } else {
            return false;
        }
    }
    return true;
}

void process::stop() noexcept {
    // mpirun needs a moment to end its ranks, which are in process groups of their own.
    ::kill(-id_, SIGTERM);
    ::kill(-id_, SIGCONT);
    ends_by(clock::now() + 10s);
    ::kill(-id_, SIGKILL);
    ends_by(clock::now() + 10s);
}

std::size_t occurrences(std::string_view text, std::string_view part) {
    std::size_t count = 0;
    for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
        ++count;
    }
    return count;
}

} // namespace moor::test
