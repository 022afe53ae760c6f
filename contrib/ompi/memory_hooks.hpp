#pragma once

#include <moor/context.hpp>

namespace moor::ompi {

/// Keeps the promise of memory_host_reports through Open MPI's memory hooks, and does nothing if
/// that parameter is off. Make it before the context's first pool, and keep it until the last is
/// gone. One at a time.
class memory_hooks {
public:
    /// If the hooks do not work, tells the user and leaves the context to its other monitors.
    explicit memory_hooks(context& owner);
    memory_hooks(const memory_hooks&) = delete;
    memory_hooks& operator=(const memory_hooks&) = delete;
    ~memory_hooks();

private:
    bool opened_ = false;
    bool registered_ = false;
};

} // namespace moor::ompi
