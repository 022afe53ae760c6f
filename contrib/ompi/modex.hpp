#pragma once

#include <moor/rte_host.hpp>

#include "contrib/ompi/opal.hpp"

namespace moor::ompi {

/// Open MPI's ranks and its exchange of addresses, the modex, for rte/host.
host_rte_resources modex_resources(const mca_base_component_t& component);

} // namespace moor::ompi
