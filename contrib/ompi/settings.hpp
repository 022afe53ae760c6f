// moor's parameters as Open MPI's: each NAME is also btl_moor_NAME.
#pragma once

#include <moor/runtime.hpp>

#include "contrib/ompi/opal.hpp"

namespace moor::ompi {

/// Shows every parameter to Open MPI, and so to ompi_info. Bad settings do not disturb it.
void register_parameters(const mca_base_component_t& component);

/// What the user set through Open MPI or `moor env`, misspelt names included, and a sink that
/// shows messages once for the job.
runtime_options job_options();

} // namespace moor::ompi
