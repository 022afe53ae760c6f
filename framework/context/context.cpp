#include <array>
#include <cstdio>

#include <moor/budget.hpp>
#include <moor/context.hpp>
#include <moor/cpc.hpp>
#include <moor/memory.hpp>
#include <moor/mpool.hpp>
#include <moor/node_file.hpp>
#include <moor/path.hpp>
#include <moor/rte.hpp>
#include <moor/statistics.hpp>
#include <moor/topology.hpp>
#include <moor/transport.hpp>

#include "framework/service/service_thread.hpp"

namespace moor {
namespace {

struct context_params {
    size_limit memory_budget;
    bool stats = false;

    void bind(binder& bind) {
        bind("memory_budget", memory_budget,
             "Most bytes that this process pins: a size, unlimited, or auto, which follows the "
             "locked-memory limit, RAM, the cgroup and the ranks on the node",
             {.level = 1});
        bind("stats", stats, "At exit, each rank prints a line of counters on standard error",
             {.level = 1});
        declare_params<node_file_params>(bind);
    }
};

constexpr std::array frameworks{cpc::framework,   memory_monitor::framework,
                                mpool::framework, path_resolver::framework,
                                rte::framework,   transport::framework};

} // namespace

const blueprint& moor_blueprint() {
    static constexpr blueprint plan{frameworks, declare_params<context_params>};
    return plan;
}

struct context::shared {
    explicit shared(runtime& base) : params{base.read<context_params>()}, service{base.help()} {}

    context_params params;
    statistics stats;
    topology machine;
    memory_budget budget{params.memory_budget};
    service_thread service;
};

context::context(runtime_options options)
    : runtime{moor_blueprint(), std::move(options)}, shared_{std::make_unique<shared>(*this)} {}

context::~context() {
    if (shared_->params.stats) std::fputs(stats().line(budget().pinned_peak()).c_str(), stderr);
}

std::unique_ptr<mpool> context::create_mpool(const resource_set& offered, std::string_view name) {
    return select_first<mpool>(offered, name);
}

memory_budget& context::budget() noexcept {
    return shared_->budget;
}

service_thread& context::service() noexcept {
    return shared_->service;
}

statistics& context::stats() noexcept {
    return shared_->stats;
}

topology& context::machine() noexcept {
    return shared_->machine;
}

} // namespace moor
