// Open MPI 4.1's own way of merging messages garbles or loses them when it runs with PMIx 4. So the
// ranks sign a roll in the launcher's name service, and the first on it prints the message. They
// call PMIx itself, since Open MPI's wrapper for a lookup fails at random.
#include "contrib/ompi/launcher_help.hpp"

#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <pmix.h>

namespace moor::ompi {
namespace {

using clock = std::chrono::steady_clock;

/// After this long a rank prints for itself: twice is better than never.
constexpr std::chrono::seconds patience{10};

struct signatures {
    std::size_t count = 0;
    pmix_rank_t any_signer = PMIX_RANK_INVALID; ///< Open MPI 4.1 passes on only one name.
};

/// What a call to PMIx needs until its callback, which may come after the deadline.
struct request {
    std::string key;
    std::array<char*, 2> keys{key.data(), nullptr};
    pmix_info_t flag{};
    std::promise<signatures> reply{};

    void set_flag(const char* name) {
        const bool yes = true;
        PMIx_Info_load(&flag, name, &yes, PMIX_BOOL);
    }

    static void finish(void* argument, signatures result) {
        const std::unique_ptr<request> finished{static_cast<request*>(argument)};
        finished->reply.set_value(result);
    }
};

/// A list that any rank of the job can sign. A request that fails replies with no signatures.
class roll {
public:
    explicit roll(std::string key) : key_{std::move(key)} {}

    [[nodiscard]] std::future<signatures> sign() const {
        return start([](request& call) {
            const auto done = [](pmix_status_t /*outcome*/, void* argument) {
                request::finish(argument, {});
            };
            call.set_flag(call.key.c_str());
            return PMIx_Publish_nb(&call.flag, 1, done, &call);
        });
    }

    [[nodiscard]] std::future<signatures> read() const {
        return start([](request& call) {
            return PMIx_Lookup_nb(call.keys.data(), nullptr, 0, looked_up, &call);
        });
    }

    /// On an empty roll, the reply is the first signature to come.
    [[nodiscard]] std::future<signatures> read_once_signed() const {
        return start([](request& call) {
            call.set_flag(PMIX_WAIT);
            return PMIx_Lookup_nb(call.keys.data(), &call.flag, 1, looked_up, &call);
        });
    }

private:
    std::future<signatures> start(pmix_status_t (*send)(request&)) const {
        auto* const call = new request{key_};
        std::future<signatures> reply = call->reply.get_future();
        if (send(*call) != PMIX_SUCCESS) request::finish(call, {});
        return reply; // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the callback frees it
    }

    static void looked_up(pmix_status_t outcome, pmix_pdata_t* entries, std::size_t count,
                          void* argument) {
        const bool any = outcome == PMIX_SUCCESS && count > 0;
        request::finish(argument, any ? signatures{count, entries->proc.rank} : signatures{});
    }

    std::string key_;
};

/// A brief, bounded use of the connection that Open MPI has to the launcher, if it has one.
class launcher {
public:
    launcher() : joined_{PMIx_Initialized() != 0} {
        if (!joined_ || PMIx_Init(&self_, nullptr, 0) != PMIX_SUCCESS) return;
        pmix_proc_t job = self_;
        job.rank = PMIX_RANK_WILDCARD;
        pmix_value_t* size = nullptr;
        if (PMIx_Get(&job, PMIX_JOB_SIZE, nullptr, 0, &size) != PMIX_SUCCESS) return;
        has_other_ranks_ = size->data.uint32 > 1;
        PMIX_VALUE_RELEASE(size);
    }
    launcher(const launcher&) = delete;
    launcher& operator=(const launcher&) = delete;
    ~launcher() {
        if (joined_) PMIx_Finalize(nullptr, 0);
    }

    /// Returns only once the other rank has printed, since an abort here would kill it first.
    [[nodiscard]] bool another_rank_shows(const help_message& message) const {
        if (!has_other_ranks_) return false;
        const roll wanted = roll_of("wanted", message);
        const roll shown = roll_of("shown", message);
        if (await(shown.read()).count > 0) {
            if (message.counted) await(wanted.sign());
            return true;
        }
        // Having asked before signing, a rank hears its own name only if it was the first to sign.
        std::future<signatures> earlier = wanted.read_once_signed();
        await(wanted.sign());
        const signatures rivals = await(std::move(earlier));
        if (rivals.count == 0 || rivals.any_signer == self_.rank) return false;
        return await(shown.read_once_signed()).count > 0;
    }

    void note_shown(const help_message& message) const {
        if (has_other_ranks_) await(roll_of("shown", message).sign());
    }

    [[nodiscard]] std::size_t ranks_with(const help_message& message) const {
        return has_other_ranks_ ? await(roll_of("wanted", message).read()).count : 1;
    }

private:
    [[nodiscard]] roll roll_of(std::string_view purpose, const help_message& message) const {
        const std::string identity =
            fmt::format("{}\n{}\n{}", std::data(self_.nspace), message.topic, message.subject);
        return roll{fmt::format("moor.{}.{:x}", purpose, std::hash<std::string>{}(identity))};
    }

    // NOLINTNEXTLINE(modernize-use-nodiscard): a signer waits only for the receipt
    signatures await(std::future<signatures> reply) const {
        return reply.wait_until(deadline_) == std::future_status::ready ? reply.get()
                                                                        : signatures{};
    }

    bool joined_;
    bool has_other_ranks_ = false;
    pmix_proc_t self_{};
    clock::time_point deadline_ = clock::now() + patience;
};

/// The messages that this rank showed, and whose repeats it therefore reports.
struct own_messages {
    std::mutex mutex;
    std::vector<help_message> counted;

    static own_messages& instance() {
        static own_messages messages;
        return messages;
    }
};

} // namespace

void show_once_per_job(const help_message& message) {
    const launcher job;
    if (job.another_rank_shows(message)) return;
    print_message(message.text);
    job.note_shown(message);

    own_messages& own = own_messages::instance();
    const std::lock_guard lock{own.mutex};
    if (message.counted) own.counted.push_back(message);
}

void report_job_repeats() {
    own_messages& own = own_messages::instance();
    const std::lock_guard lock{own.mutex};
    if (own.counted.empty()) return;
    const launcher job;
    for (const help_message& message : std::exchange(own.counted, {})) {
        const std::size_t ranks = job.ranks_with(message);
        if (ranks < 2) continue;
        print_message(fmt::format("{} ranks had the \"{}\" message above", ranks, message.topic));
    }
}

} // namespace moor::ompi
