#pragma once

namespace moor::ompi {

/// Across nodes, Open MPI 4.1's osc/rdma takes a dynamic window's lock exclusively and then waits
/// for ever to share it. This makes it decline such windows, so that osc/pt2pt takes them.
/// Every rank of the job must call it, or none. Later versions are left alone.
void keep_dynamic_windows_from_osc_rdma() noexcept;

} // namespace moor::ompi
