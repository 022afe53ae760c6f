// What Open MPI finds in mca_btl_moor.so.
#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "contrib/ompi/btl.hpp"
#include "contrib/ompi/settings.hpp"

extern "C" MOOR_EXPORT mca_btl_base_component_t mca_btl_moor_component;

namespace moor::ompi {
namespace {

/// Owned by Open MPI from open_module() to close_module(). A program that exits without
/// MPI_Finalize, or its forked child, must not close it, so it is no static object.
btl* the_module = nullptr;

/// Open MPI loads a plug-in of any version, and then crashes on its structures.
void check_host_version() {
    const std::string built = fmt::format("{}.{}.", OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION);
    const std::string_view running = &opal_version_string[0];
    if (running.starts_with(built)) return;
    throw error{status::not_available,
                fmt::format("its plug-in was built for Open MPI {}x, but this is {}; use the "
                            "Open MPI that moor was built with",
                            built, running)};
}

int register_all() noexcept {
    try {
        check_host_version();
        register_parameters(mca_btl_moor_component.btl_version);
        return OPAL_SUCCESS;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "moor: %s\n", failure.what());
        return OPAL_ERROR;
    }
}

int close_module(mca_btl_base_module_t* /*module*/) noexcept {
    const std::unique_ptr<btl> closed{std::exchange(the_module, nullptr)};
    return OPAL_SUCCESS;
}

mca_btl_base_module_t** open_module(int* count, bool /*progress_threads*/,
                                    bool /*mpi_threads*/) noexcept {
    try {
        auto made = std::make_unique<btl>(mca_btl_moor_component);
        made->btl_finalize = close_module;
        // Open MPI frees the list.
        auto** const list =
            static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(mca_btl_base_module_t*)));
        if (list == nullptr) return nullptr;
        *count = 1;
        *list = the_module = made.release();
        return list;
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

int progress() noexcept {
    return the_module != nullptr && the_module->has_started() ? the_module->progress() : 0;
}

} // namespace
} // namespace moor::ompi

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
constinit mca_btl_base_component_t mca_btl_moor_component{
    .btl_version = {MCA_BTL_DEFAULT_VERSION("moor"),
                    .mca_register_component_params = moor::ompi::register_all},
    .btl_init = moor::ompi::open_module,
    .btl_progress = moor::ompi::progress,
};
