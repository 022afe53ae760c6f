#pragma once

#include <memory>
#include <string_view>

#include <moor/runtime.hpp>

namespace moor {

class caretaker;
class memory_budget;
class mpool;
class service_thread;
class statistics;
class topology;

/// moor's frameworks and its own parameters.
MOOR_EXPORT const blueprint& moor_blueprint();

/// One use of moor: its settings, and what its components share. It needs no launcher and no
/// device, is safe from any thread, and must outlive everything made from it.
class MOOR_EXPORT context : public runtime {
public:
    explicit context(runtime_options options = {});
    ~context();

    /// Makes a registration cache: the component called `name`, or the first that accepts.
    std::unique_ptr<mpool> create_mpool(const resource_set& offered, std::string_view name = {});

    /// Whether the program promises to report what it unmaps: the parameter memory_host_reports.
    [[nodiscard]] bool host_reports() const noexcept;
    /// For a host that finds it cannot keep that promise. Call it before the first pool is made.
    void distrust_host() noexcept;

    /// Lets the node's other processes see this one, as its first pool does.
    void join_node();

    memory_budget& budget() noexcept;
    service_thread& service() noexcept;
    statistics& stats() noexcept;
    topology& machine() noexcept;

private:
    friend class caching_pool;
    caretaker& pool_caretaker();

    struct shared;
    std::unique_ptr<shared> shared_;
};

/// The base of the frameworks' interfaces.
class MOOR_EXPORT context_component : public component {
public:
    using owner = context;
};

} // namespace moor
