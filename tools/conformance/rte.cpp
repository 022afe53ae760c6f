// The rules for launchers' components. Every rank of a job runs them, in step.
#include <array>

#include <fmt/core.h>

#include <moor/rte_host.hpp>

#include "tools/conformance/suite.hpp"

namespace moor::tools::conformance {
namespace {

/// Holds every value of a byte, and differs by rank and by round in content and in length.
bytes address_of(std::uint32_t rank, std::uint32_t round) {
    bytes address(4_KiB + rank % 64 + round);
    for (std::size_t at = 0; at < address.size(); ++at) {
        address[at] = static_cast<std::byte>(at + 7 * rank + round);
    }
    return address;
}

class launcher_trial {
public:
    explicit launcher_trial(const subject& tested)
        : owner_{tested.options}, launcher{tested.make<rte>(owner_, as_host())} {}

    void publish() const { launcher->publish(address_of(shape.self.rank, round_)); }

    void find_everyone() const {
        if (shape.ranks < 2) throw cannot_run{"the job has one rank; start two or more"};
        for (std::uint32_t rank = 0; rank < shape.ranks; ++rank) {
            require(launcher->lookup({shape.self.job, rank}) == address_of(rank, round_),
                    fmt::format("lookup() did not give what rank {} published", rank));
        }
    }

private:
    /// For a component that relies on the program, the suite plays the other ranks.
    host_rte_resources as_host() {
        static constexpr job_shape job{.self = {1, 0}, .ranks = 3, .ranks_on_node = 2};
        return {job, [this](byte_view address) { own_.assign(address.begin(), address.end()); },
                [this](process_name peer) {
                    if (peer.rank >= job.ranks) throw error{status::unreachable, "no such rank"};
                    return peer == job.self ? own_ : address_of(peer.rank, round_);
                }};
    }

    static inline std::uint32_t rounds_ = 0;
    std::uint32_t round_ = rounds_++;
    bytes own_;
    context owner_;

public:
    std::unique_ptr<rte> launcher;
    job_shape shape = launcher->shape();
};

void exchanges(const subject& tested) {
    const launcher_trial it{tested};
    it.publish();
    it.find_everyone();
    it.find_everyone();
}

void has_shape(const subject& tested) {
    const launcher_trial it{tested};
    const job_shape& job = it.shape;
    require(job.self.rank < job.ranks,
            fmt::format("it is rank {} of only {}", job.self.rank, job.ranks));
    require(job.ranks_on_node >= 1 && job.ranks_on_node <= job.ranks,
            fmt::format("{} of its {} ranks are on this node", job.ranks_on_node, job.ranks));
    it.publish();
    const job_shape later = it.launcher->shape();
    require(later.self == job.self && later.ranks == job.ranks, "publish() changed the shape");
}

void refuses_strangers(const subject& tested) {
    const launcher_trial it{tested};
    it.publish();
    try {
        it.launcher->lookup({it.shape.self.job, it.shape.ranks});
    } catch (const error&) {
        return;
    }
    fail("lookup() gave an address for a rank past the last");
}

void keeps_apart(const subject& tested) {
    const launcher_trial first{tested};
    first.publish();
    const launcher_trial second{tested};
    second.publish();
    first.find_everyone();
    second.find_everyone();
}

} // namespace

std::span<const rule> rte_rules() {
    static constexpr std::array rules{
        rule{"exchanges", "lookup() gives exactly the bytes that a rank published", exchanges},
        rule{"shape", "The rank lies within the job, and the shape never changes", has_shape},
        rule{"strangers", "lookup() throws for a rank that the job does not have",
             refuses_strangers},
        rule{"instances", "Each rank's Nth instance finds the others' Nth", keeps_apart},
    };
    return rules;
}

} // namespace moor::tools::conformance
