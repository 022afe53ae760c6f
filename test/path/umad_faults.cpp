// Preloaded before libibumad, this injects the faults that OpenSM and the simulator never show.
//
//     UMAD_FAULT=denied   the device may not be opened, as for most ordinary users
//     UMAD_FAULT=busy     the first three answers say BUSY
//     UMAD_FAULT=refused  every answer says that the request is denied
//     UMAD_FAULT=virtual  packets need a global header, as on a virtual function
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>
#include <infiniband/umad_sa.h>

namespace {

bool injects(std::string_view fault) {
    const char* const chosen = std::getenv("UMAD_FAULT");
    return chosen != nullptr && chosen == fault;
}

template <class Function>
Function* real(Function& /*ours*/, const char* name) {
    return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

} // namespace

[[gnu::visibility("default")]] int umad_open_port(const char* ca_name, int portnum) {
    if (!injects("denied")) return real(umad_open_port, "umad_open_port")(ca_name, portnum);
    errno = EACCES;
    return -EIO;
}

[[gnu::visibility("default")]] int umad_send(int portid, int agentid, void* umad, int length,
                                             int timeout_ms, int retries) {
    const ib_mad_addr_t& to = *umad_get_mad_addr(umad);
    const bool is_global =
        to.grh_present != 0 && be64toh(to.ib_gid.global.interface_id) == 0x0200'0000'0000'0002;
    if (is_global != injects("virtual")) {
        errno = EINVAL;
        return -EIO;
    }
    return real(umad_send, "umad_send")(portid, agentid, umad, length, timeout_ms, retries);
}

[[gnu::visibility("default")]] int umad_recv(int portid, void* umad, int* length, int timeout_ms) {
    const int agent = real(umad_recv, "umad_recv")(portid, umad, length, timeout_ms);
    if (agent < 0) return agent;
    static int answers = 0;
    auto& header = *static_cast<umad_hdr*>(umad_get_mad(umad));
    if (injects("busy") && ++answers <= 3) header.status = htobe16(UMAD_STATUS_BUSY);
    if (injects("refused")) header.status = htobe16(UMAD_SA_STATUS_REQ_DENIED << 8U);
    return agent;
}
