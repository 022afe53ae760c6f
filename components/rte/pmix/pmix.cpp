#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>

#include <fmt/format.h>
#include <pmix.h>
#include <unistd.h>

#include <moor/rte.hpp>

namespace moor {
namespace {

void check(pmix_status_t result, std::string_view action, status code = status::failure) {
    if (result == PMIX_SUCCESS) return;
    throw error{code, fmt::format("{}: PMIx says {}", action, PMIx_Error_string(result))};
}

/// FNV-1a, which unlike std::hash is the same in every process and build.
std::uint32_t job_number(std::string_view name_space) {
    std::uint32_t hash = 2166136261U;
    for (const char next : name_space) hash = (hash ^ static_cast<unsigned char>(next)) * 16777619U;
    return hash;
}

struct release_value {
    void operator()(pmix_value_t* value) const noexcept { PMIX_VALUE_RELEASE(value); }
};
using owned_value = std::unique_ptr<pmix_value_t, release_value>;

/// PMIx counts its users, so a host such as Open MPI keeps its own session.
class session {
public:
    /// It lasts until the process exits. A launcher takes a rank that finalizes for gone, and would
    /// fail the exchange of a messenger that quicker ranks are already making.
    static const session& of_process() {
        static const session only;
        return only;
    }

    session() {
        // Without a launcher PMIx_Init starts threads and searches the node before it fails.
        if (::secure_getenv("PMIX_NAMESPACE") == nullptr) {
            throw error{status::not_available,
                        "no PMIx launcher started this process; use mpirun or srun --mpi=pmix"};
        }
        // A failure is not finalized: PMIx 4.2 crashes on that.
        check(PMIx_Init(&self_, nullptr, 0), "cannot reach the launcher", status::not_available);
    }
    session(const session&) = delete;
    session& operator=(const session&) = delete;
    ~session() {
        if (::getpid() == opener_) PMIx_Finalize(nullptr, 0); // A forked child is not the rank.
    }

    [[nodiscard]] const pmix_proc_t& self() const noexcept { return self_; }

    [[nodiscard]] owned_value get(pmix_rank_t rank, const char* key, pmix_data_type_t type,
                                  std::string_view action, status code = status::failure) const {
        pmix_proc_t owner = self_;
        owner.rank = rank;
        // Everything was gathered beforehand, so only a rank that published nothing takes long.
        const int seconds = 30;
        pmix_info_t deadline{};
        PMIx_Info_load(&deadline, PMIX_TIMEOUT, &seconds, PMIX_INT);
        pmix_value_t* found = nullptr;
        check(PMIx_Get(&owner, key, &deadline, 1, &found), action, code);
        owned_value value{found};
        if (value->type != type) check(PMIX_ERR_TYPE_MISMATCH, action, code);
        return value;
    }

    [[nodiscard]] std::uint32_t count(const char* key) const {
        return get(PMIX_RANK_WILDCARD, key, PMIX_UINT32, "cannot learn the job's size")
            ->data.uint32;
    }

private:
    pmix_proc_t self_{};
    pid_t opener_ = ::getpid();
};

/// Every rank makes its messengers in the same order, so the Nth ones find each other.
std::string next_address_key() {
    static std::atomic<unsigned> made{0};
    return fmt::format("moor.address.{}", made++);
}

class pmix_rte final : public rte {
public:
    static constexpr int priority = 10;
    static constexpr std::string_view summary = "Ranks and addresses from a PMIx launcher";

    pmix_rte(context& /*unused*/, const params& /*unused*/, const resources& /*unused*/) {}

    [[nodiscard]] job_shape shape() const override { return shape_; }

    void publish(byte_view address) override {
        bytes copy{address.begin(), address.end()};
        pmix_value_t value{};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {reinterpret_cast<char*>(copy.data()), copy.size()};
        key_ = next_address_key();
        check(PMIx_Put(PMIX_GLOBAL, key_.c_str(), &value), "cannot publish this rank's address");
        check(PMIx_Commit(), "cannot publish this rank's address");

        // No deadline: a live rank may start as late as it likes, and the launcher ends the wait
        // when one dies.
        pmix_info_t collect{};
        const bool yes = true;
        PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
        check(PMIx_Fence(nullptr, 0, &collect, 1), "cannot exchange addresses with the other ranks",
              status::unreachable);
    }

    bytes lookup(process_name peer) override {
        const auto action = fmt::format("cannot find the address of rank {}", peer.rank);
        if (peer.job != shape_.self.job || peer.rank >= shape_.ranks) {
            throw error{status::unreachable,
                        fmt::format("{}: it is not one of this job's {}", action, shape_.ranks)};
        }
        const auto value =
            session_.get(peer.rank, key_.c_str(), PMIX_BYTE_OBJECT, action, status::unreachable);
        const auto address = std::as_bytes(std::span{value->data.bo.bytes, value->data.bo.size});
        return {address.begin(), address.end()};
    }

private:
    const session& session_ = session::of_process();
    job_shape shape_{.self = {job_number(std::data(session_.self().nspace)), session_.self().rank},
                     .ranks = session_.count(PMIX_JOB_SIZE),
                     .ranks_on_node = session_.count(PMIX_LOCAL_SIZE)};
    std::string key_;
};

} // namespace
} // namespace moor

MOOR_COMPONENT(rte, pmix, moor::pmix_rte);
