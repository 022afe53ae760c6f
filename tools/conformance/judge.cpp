// Runs checks in a child process. One child serves until a rule is broken, because a launcher
// lets each rank join only once.
#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <thread>

#include <fmt/chrono.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <moor/file_descriptor.hpp>

#include "tools/conformance/suite.hpp"

namespace moor::tools::conformance {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_report = 8_KiB;
/// A check waits several times, and should itself be the one to say what never happened.
constexpr int waits_per_rule = 4;

int line_to_parent = -1;

void report(verdict outcome, std::string_view reason) {
    const std::string record =
        static_cast<char>(outcome) + std::string{reason.substr(0, longest_report - 1)};
    ::send(line_to_parent, record.data(), record.size(), MSG_NOSIGNAL);
}

[[noreturn]] void check_all(const subject& tested, std::span<const rule> rules) noexcept {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(STDERR_FILENO, STDOUT_FILENO); // The report is the parent's.
    for (const rule& next : rules) {
        try {
            next.check(tested);
            report(verdict::passed, {});
        } catch (const cannot_run& reason) {
            report(verdict::skipped, reason.what());
        } catch (const std::exception& failure) {
            fail(fmt::format("an exception came: {}", failure.what()));
        }
    }
    std::exit(EXIT_SUCCESS);
}

class child {
public:
    child(const subject& tested, std::span<const rule> rules)
        : deadline_{waits_per_rule * tested.patience} {
        std::array<int, 2> ends{};
        check_errno(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
                    "socketpair");
        line_ = file_descriptor{ends[0]};
        const file_descriptor far_end{ends[1]};
        std::fflush(nullptr);
        id_ = check_errno(::fork(), "fork");
        if (id_ != 0) return;
        line_to_parent = far_end.get();
        check_all(tested, rules);
    }
    child(const child&) = delete;
    child& operator=(const child&) = delete;
    ~child() {
        if (id_ != 0) reap();
    }

    ruling hear(const rule& checked) {
        if (!has_news()) {
            reap();
            return {&checked, verdict::failed, fmt::format("it hung for {}", deadline_)};
        }
        std::array<char, longest_report> record{};
        const ssize_t length = ::recv(line_.get(), record.data(), record.size(), 0);
        if (length <= 0) return {&checked, verdict::failed, describe(reap())};
        return {&checked, static_cast<verdict>(record[0]), {&record[1], record.data() + length}};
    }

    /// Gives it time to leave in good order.
    void await_exit() { static_cast<void>(has_news()); }

private:
    [[nodiscard]] bool has_news() const {
        pollfd wanted{line_.get(), POLLIN, 0};
        return check_errno(::poll(&wanted, 1, static_cast<int>(deadline_.count())), "poll") != 0;
    }

    int reap() noexcept {
        int ending = 0;
        ::kill(id_, SIGKILL);
        ::waitpid(std::exchange(id_, 0), &ending, 0);
        return ending;
    }

    static std::string describe(int ending) {
        if (WIFSIGNALED(ending))
            return fmt::format("it crashed: {}", ::strsignal(WTERMSIG(ending)));
        return fmt::format("it ended the process, with status {}", WEXITSTATUS(ending));
    }

    std::chrono::milliseconds deadline_;
    file_descriptor line_;
    pid_t id_ = 0;
};

} // namespace

void fail(std::string_view finding) noexcept {
    report(verdict::failed, finding);
    ::_exit(EXIT_FAILURE);
}

subject subject::with(const std::string& parameter, const std::string& value) const {
    subject changed = *this;
    changed.options.settings.push_back({parameter, value, {source_kind::program, "the suite"}});
    return changed;
}

void subject::await(const std::function<bool()>& done, std::string_view otherwise) const {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (auto pause = 50us; !done(); pause = std::min(2 * pause, 2000us)) {
        if (std::chrono::steady_clock::now() > deadline) {
            fail(fmt::format("{} within {}", otherwise, patience));
        }
        std::this_thread::sleep_for(pause);
    }
}

void judge(const subject& tested, std::span<const rule> rules,
           const std::function<void(const ruling&)>& on_ruling) {
    std::optional<child> checker;
    for (; !rules.empty(); rules = rules.subspan(1)) {
        if (!checker) checker.emplace(tested, rules);
        const ruling made = checker->hear(rules.front());
        if (made.outcome == verdict::failed) checker.reset();
        on_ruling(made);
    }
    if (checker) checker->await_exit();
}

} // namespace moor::tools::conformance
