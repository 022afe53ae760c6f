#include "test/faults/sweep.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <moor/context.hpp>
#include <moor/file_descriptor.hpp>
#include <moor/topology.hpp>

#include "test/faults/holdings.hpp"
#include "test/support/folders.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;

/// A run's exit status.
enum ending : int { right_data = 0, clear_error = 70, condemned = 71 };

constexpr unsigned longest_run_in_seconds = 180;

[[noreturn]] void end_run(ending how, const std::string& text) {
    std::cerr << text << '\n';
    ::_exit(how);
}

std::vector<setting> settings_for(const temporary_folder& node) {
    return {{"node_directory", node.path()}};
}

void check_holdings(const std::string& before) {
    // A thread is listed for a moment after it has been joined.
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    while (holdings() != before) {
        if (std::chrono::steady_clock::now() > deadline) {
            condemn(fmt::format("it began with {} and left {}", before, holdings()));
        }
        std::this_thread::sleep_for(1ms);
    }
}

/// One run, in the background.
class trial {
public:
    trial(const workload& work, const fault& planned)
        : planned_{planned}, calls_{*new (shared_.pages().data()) injector{planned}} {
        std::cout.flush();
        id_ = check_errno(::fork(), "fork");
        if (id_ == 0) play(work);
    }

    [[nodiscard]] pid_t id() const noexcept { return id_; }
    [[nodiscard]] const fault& planned() const noexcept { return planned_; }
    [[nodiscard]] const injector& calls() const noexcept { return calls_; }

    /// Says what went wrong, if anything did.
    [[nodiscard]] bool survived(int wait_status) const {
        const int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : condemned;
        const bool excused = calls_.has_struck() && planned_.cause != EINTR;
        if (status == right_data || (status == clear_error && excused)) return true;
        const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
        ADD_FAILURE() << describe(planned_) << '\n'
                      << output() << (signal == 0 ? "" : ::strsignal(signal));
        return false;
    }

    [[nodiscard]] std::string output() const {
        std::ifstream file{node_.path() / "output"};
        return {std::istreambuf_iterator{file}, {}};
    }

private:
    static mapping shared_memory() {
        const file_descriptor file{check_errno(::memfd_create("injector", 0), "memfd_create")};
        check_errno(::ftruncate(file.get(), sizeof(injector)), "ftruncate");
        return {file.get(), 0, sizeof(injector), true};
    }

    [[noreturn]] void play(const workload& work) {
        ::alarm(longest_run_in_seconds);
        ::dup2(::creat((node_.path() / "output").c_str(), S_IRUSR | S_IWUSR), STDERR_FILENO);
        // moor raises the soft limit step by step for as long as it is refused a descriptor.
        const rlimit descriptors{128, 256};
        ::setrlimit(RLIMIT_NOFILE, &descriptors);
        const std::string before = holdings();
        calls_.activate();
        std::string failure;
        try {
            failure = work(settings_for(node_));
        } catch (const error& thrown) {
            failure = thrown.what();
            if (failure.empty()) condemn("an error has no text");
        } catch (const std::exception& foreign) {
            condemn(fmt::format("an exception that is not moor's: {}", foreign.what()));
        }
        check_holdings(before);
        end_run(failure.empty() ? right_data : clear_error, failure);
    }

    temporary_folder node_;
    mapping shared_ = shared_memory();
    fault planned_;
    injector& calls_;
    pid_t id_ = 0;
};

class sweeper {
public:
    explicit sweeper(faults kind) : kind_{kind} {}

    void pass_over(const workload& work) { new_sites_of(work, 1); }

    void cover(const workload& work) {
        // Some calls depend on timing, so one look would miss them.
        for (const call_site& site : new_sites_of(work, kind_ == faults::quick ? 1 : 3)) {
            try_each_cause(work, site);
        }
        while (!running_.empty()) reap();
    }

    void report() const {
        std::cout << fmt::format(
            "{} faults injected: {} with the right data, {} with "
            "a clear error, {} not survived\n",
            injected_, unharmed_, survived_ - unharmed_, injected_ - survived_);
        EXPECT_GT(injected_, 0U);
    }

private:
    std::vector<call_site> new_sites_of(const workload& work, int looks) {
        std::vector<call_site> sites;
        for (; looks > 0; --looks) {
            const trial survey{work, {}};
            int status = 0;
            ::waitpid(survey.id(), &status, 0);
            if (!survey.survived(status)) return {};
            std::ranges::copy_if(survey.calls(), std::back_inserter(sites),
                                 [this](const call_site& site) { return is_wanted(site); });
        }
        return sites;
    }

    bool is_wanted(call_site site) {
        const std::string_view name = site.function->name;
        if (only_ != nullptr && !name.starts_with(only_)) return false;
        if (kind_ != faults::passing) site.callers = {site.callers.front()};
        if (kind_ == faults::quick) {
            if (name.find("ibv_") == std::string::npos && !name.starts_with("rdma_")) return false;
            if (!site.function->may_last) return false;
            site.when = {};
        }
        if (std::ranges::find(covered_, site) != covered_.end()) return false;
        covered_.push_back(site);
        return true;
    }

    void try_each_cause(const workload& work, const call_site& site) {
        const bool lasts = kind_ == faults::lasting;
        for (const int cause : site.function->causes) {
            if (cause == 0 || (lasts && (cause == EINTR || !site.function->may_last))) continue;
            // Runs with a lasting fault mostly wait for a deadline.
            if (running_.size() == (lasts ? 4 : 2)) reap();
            auto begun = std::make_unique<trial>(work, fault{site, cause, lasts});
            running_[begun->id()] = std::move(begun);
            if (kind_ == faults::quick) break;
        }
    }

    void reap() {
        int status = 0;
        const auto ended = std::move(running_.extract(::wait(&status)).mapped());
        const bool survived = ended->survived(status);
        if (!ended->calls().has_struck()) return;
        ++injected_;
        survived_ += survived ? 1 : 0;
        unharmed_ += status == 0 ? 1 : 0;
        if (only_ != nullptr) std::cout << describe(ended->planned()) << ":\n" << ended->output();
    }

    faults kind_;
    const char* only_ = ::secure_getenv("MOOR_TEST_CALL");
    std::vector<call_site> covered_;
    std::map<pid_t, std::unique_ptr<trial>> running_;
    unsigned injected_ = 0;
    unsigned survived_ = 0;
    unsigned unharmed_ = 0;
};

} // namespace

void condemn(const std::string& why) {
    end_run(condemned, why);
}

void sweep(faults kind, const std::vector<workload>& workloads,
           const std::vector<workload>& swept_elsewhere) {
    // What libraries load and open for good is then in place, at the same addresses in every run.
    const temporary_folder node;
    static_cast<void>(context{}.list());
    ASSERT_EQ(workloads.front()(settings_for(node)), "");

    sweeper all{kind};
    for (const workload& work : swept_elsewhere) all.pass_over(work);
    for (const workload& work : workloads) all.cover(work);
    all.report();
}

} // namespace moor::test
