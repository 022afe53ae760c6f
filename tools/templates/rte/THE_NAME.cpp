// Runs a job without a launcher: parameters give the ranks, and addresses travel as files in a
// folder that all of them see. check.sh starts such a job. <moor/rte.hpp> has the contract.
#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include <moor/rte.hpp>

namespace {

namespace fs = std::filesystem;

struct launcher_resources {
    static constexpr moor::resource_id id{"rte_THE_NAME_resources", 1};
    using general = moor::no_resources; // What callers offer who do not know this type.
    static launcher_resources from(const general& /*nothing*/) { return {}; }

    std::uint32_t job = 0; // Keeps apart the jobs that share a folder.
};

class launcher final : public moor::rte {
public:
    static constexpr int priority = 5;
    static constexpr std::string_view summary = "Ranks from parameters, addresses through files";
    using resources = launcher_resources;

    struct params {
        std::string folder;
        int rank = 0;
        int ranks = 1;
        std::chrono::milliseconds timeout = std::chrono::minutes{1};

        void bind(moor::binder& bind) {
            bind("folder", folder, "A new, empty folder that the job's ranks share");
            bind("rank", rank, "This process's rank", {.min = 0});
            bind("ranks", ranks, "How many ranks the job has", {.min = 1});
            bind("timeout", timeout, "How long to wait for a rank's address");
        }
    };

    launcher(moor::context& /*owner*/, params given, const resources& offered)
        : given_{std::move(given)}, job_{offered.job} {
        if (given_.folder.empty()) {
            throw moor::error{moor::status::not_available, "rte_THE_NAME_folder is not set"};
        }
        if (given_.rank >= given_.ranks) {
            throw moor::error{moor::status::bad_parameter,
                              "rte_THE_NAME_rank must be below rte_THE_NAME_ranks"};
        }
    }

    /// Counting all ranks as this node's errs towards a smaller memory budget.
    [[nodiscard]] moor::job_shape shape() const override {
        const auto ranks = static_cast<std::uint32_t>(given_.ranks);
        return {{job_, static_cast<std::uint32_t>(given_.rank)}, ranks, ranks};
    }

    void publish(moor::byte_view address) override {
        static std::atomic<unsigned> earlier_instances{0};
        instance_ = earlier_instances++;

        // An address holds the rank's secret token, so its folder is closed to other users.
        const fs::path place = place_of(shape().self);
        std::string draft = place.string() + "-XXXXXX";
        if (::mkdtemp(draft.data()) == nullptr) moor::throw_errno("cannot make " + draft);
        std::ofstream file{draft + "/address", std::ios::binary};
        file.write(reinterpret_cast<const char*>(address.data()), std::ssize(address));
        file.close();
        if (!file || ::rename(draft.c_str(), place.c_str()) != 0) {
            moor::throw_errno("cannot write " + place.string() + " (each job needs a new folder)");
        }
    }

    moor::bytes lookup(moor::process_name peer) override {
        const std::string who = "rank " + std::to_string(peer.rank);
        if (peer.job != job_ || peer.rank >= shape().ranks) {
            throw moor::error{moor::status::unreachable, who + " is not in this job"};
        }
        const auto deadline = std::chrono::steady_clock::now() + given_.timeout;
        do {
            if (const std::ifstream file{place_of(peer) / "address", std::ios::binary}) {
                const std::string text = (std::ostringstream{} << file.rdbuf()).str();
                const moor::byte_view address = std::as_bytes(std::span{text});
                return {address.begin(), address.end()};
            }
            std::this_thread::sleep_for(std::chrono::milliseconds{10});
        } while (std::chrono::steady_clock::now() < deadline);
        throw moor::error{moor::status::unreachable,
                          who + " has published no address (see rte_THE_NAME_timeout)"};
    }

private:
    [[nodiscard]] fs::path place_of(moor::process_name name) const {
        return fs::path{given_.folder} /
               (std::to_string(name.job) + '.' + std::to_string(instance_) + '.' +
                std::to_string(name.rank));
    }

    params given_;
    std::uint32_t job_;
    unsigned instance_ = 0;
};

} // namespace

MOOR_COMPONENT(rte, THE_NAME, launcher);
