#pragma once

#include <functional>

#include <moor/rte.hpp>

namespace moor {

/// The embedding program's own ranks and address exchange. See rte for the calls' contracts.
struct host_rte_resources {
    static constexpr resource_id id{"host_rte_resources", 1};
    job_shape job;
    std::function<void(byte_view address)> publish;
    std::function<bytes(process_name peer)> lookup;
};

} // namespace moor
