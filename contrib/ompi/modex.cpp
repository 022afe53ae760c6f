#include "contrib/ompi/modex.hpp"

#include <cstdlib>
#include <memory>

namespace moor::ompi {
namespace {

void publish(const mca_base_component_t& component, byte_view address) {
    int result = OPAL_SUCCESS;
    OPAL_MODEX_SEND(result, modex_everywhere, &component, address.data(),
                    static_cast<std::int32_t>(address.size()))
    if (result != OPAL_SUCCESS) throw error{status::failure, "Open MPI refused moor's address"};
}

bytes lookup(const mca_base_component_t& component, process_name peer) {
    const opal_process_name_t name{peer.job, peer.rank};
    std::uint8_t* found = nullptr;
    std::size_t length = 0;
    int result = OPAL_SUCCESS;
    OPAL_MODEX_RECV(result, &component, &name, &found, &length)
    const std::unique_ptr<std::uint8_t, decltype(&std::free)> owned{found, &std::free};
    if (result != OPAL_SUCCESS) {
        throw error{status::unreachable, "it does not use moor; start every rank under moor env"};
    }
    const byte_view address = std::as_bytes(std::span{found, length});
    return {address.begin(), address.end()};
}

} // namespace

host_rte_resources modex_resources(const mca_base_component_t& component) {
    const opal_process_name_t self = OPAL_PROC_MY_NAME;
    return {
        .job = {.self = {self.jobid, self.vpid},
                .ranks = ranks_in_job(),
                .ranks_on_node = static_cast<std::uint32_t>(opal_process_info.num_local_peers) + 1},
        .publish = [&component](byte_view address) { publish(component, address); },
        .lookup = [&component](process_name peer) { return lookup(component, peer); }};
}

} // namespace moor::ompi
