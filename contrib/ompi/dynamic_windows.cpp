#include "contrib/ompi/dynamic_windows.hpp"

#include <string_view>
#include <utility>

#include "contrib/ompi/opal.hpp"

extern "C" {
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <ompi/mca/osc/osc.h>

/// Absent from Open MPI's programs that are not MPI programs.
[[gnu::weak]] extern mca_base_framework_t ompi_osc_base_framework;
}

namespace moor::ompi {
namespace {

ompi_osc_base_component_query_fn_t own_query = nullptr;

int query(ompi_win_t* window, void** base, std::size_t size, int unit, ompi_communicator_t* ranks,
          opal_info_t* hints, int flavor) {
    constexpr int declined = -1;
    return flavor == MPI_WIN_FLAVOR_DYNAMIC
               ? declined
               : own_query(window, base, size, unit, ranks, hints, flavor);
}

} // namespace

void keep_dynamic_windows_from_osc_rdma() noexcept {
    if (OPAL_MAJOR_VERSION >= 5 || &ompi_osc_base_framework == nullptr) return;
    if (!mca_base_framework_is_open(&ompi_osc_base_framework)) return;
    opal_list_t& opened = ompi_osc_base_framework.framework_components;
    for (opal_list_item_t* item = opal_list_get_first(&opened); item != opal_list_get_end(&opened);
         item = opal_list_get_next(item)) {
        const mca_base_component_t* const each =
            reinterpret_cast<mca_base_component_list_item_t*>(item)->cli_component;
        if (std::string_view{&each->mca_component_name[0]} != "rdma") continue;
        auto& rdma =
            *reinterpret_cast<ompi_osc_base_component_t*>(const_cast<mca_base_component_t*>(each));
        if (rdma.osc_query != query) own_query = std::exchange(rdma.osc_query, query);
    }
}

} // namespace moor::ompi
