#include "components/path/sa/umad_channel.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include <fcntl.h>
#include <fmt/format.h>
#include <infiniband/umad_sa.h>

#include <moor/error.hpp>
#include <moor/file_descriptor.hpp>

namespace moor::sa {
namespace {

constexpr int general_services_qp = 1;

/// The fields of a path record that a query sets.
enum component_mask : std::uint64_t {
    has_dgid = 1U << 2U,
    has_sgid = 1U << 3U,
    has_dlid = 1U << 4U,
    has_slid = 1U << 5U,
    has_reversible = 1U << 11U,
    has_path_count = 1U << 12U,
    has_pkey = 1U << 13U,
};

/// libibumad's header, whose size depends on the kernel, and then the packet.
class datagram {
public:
    std::byte* start() noexcept { return storage_.data(); }

    [[nodiscard]] umad_sa_packet packet() noexcept {
        umad_sa_packet copy{};
        std::memcpy(&copy, umad_get_mad(start()), sizeof copy);
        return copy;
    }
    void set_packet(const umad_sa_packet& packet) noexcept {
        std::memcpy(umad_get_mad(start()), &packet, sizeof packet);
    }

private:
    alignas(umad_sa_packet)
        std::array<std::byte, sizeof(ib_user_mad) + sizeof(umad_sa_packet)> storage_{};
};

umad_sa_packet make_query(std::uint32_t id, const path_source& source,
                          const path_destination& destination) {
    std::uint64_t mask = has_sgid | has_slid | has_reversible | has_path_count | has_pkey;
    if (destination.has_gid()) mask |= has_dgid;
    if (destination.lid != 0 && destination.shares_subnet(source)) mask |= has_dlid;
    const path_record wanted{.sgid = source.gid,
                             .dgid = destination.gid,
                             .slid = source.lid,
                             .dlid = destination.lid,
                             .pkey = source.pkey};
    const ibv_path_record record = wanted.to_path_data().path;

    umad_sa_packet query{};
    query.mad_hdr.base_version = UMAD_BASE_VERSION;
    query.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
    query.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
    query.mad_hdr.method = UMAD_METHOD_GET;
    query.mad_hdr.tid = htobe64(id); // The upper half belongs to the kernel.
    query.mad_hdr.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC);
    query.comp_mask = htobe64(mask);
    std::memcpy(query.data, &record, sizeof record);
    return query;
}

void add_global_header(ib_mad_addr_t& address, const path_source& source) {
    constexpr std::uint64_t administrators_guid = 0x0200'0000'0000'0002;
    address.grh_present = 1;
    address.ib_gid.global.subnet_prefix = htobe64(subnet_prefix(source.gid));
    address.ib_gid.global.interface_id = htobe64(administrators_guid);
}

answer::kind meaning_of(unsigned status) {
    const unsigned sa_status = status >> 8U;
    if (status == UMAD_STATUS_SUCCESS) return answer::kind::found;
    if ((status & UMAD_STATUS_BUSY) != 0 || sa_status == UMAD_SA_STATUS_NO_RESOURCES) {
        return answer::kind::busy;
    }
    if (sa_status == UMAD_SA_STATUS_NO_RECORDS || sa_status == UMAD_SA_STATUS_INVALID_GID) {
        return answer::kind::no_path;
    }
    return answer::kind::refused;
}

answer read_answer(const umad_sa_packet& packet) {
    ibv_path_record record{};
    std::memcpy(&record, packet.data, sizeof record);
    const std::uint16_t status = be16toh(packet.mad_hdr.status);
    return {.id = static_cast<std::uint32_t>(be64toh(packet.mad_hdr.tid)),
            .says = meaning_of(status),
            .path = path_record::from(record),
            .status = status};
}

/// The subnet administrator lives in the default partition, wherever the port's table has it.
int default_pkey_index(const path_source& source) {
    umad_port_t port{};
    if (umad_get_port(source.device.c_str(), source.port, &port) != 0) return 0;
    const std::span table{port.pkeys, port.pkeys_size};
    auto found = std::ranges::find(table, 0xffff);
    if (found == table.end()) found = std::ranges::find(table, 0x7fff);
    const auto index = found == table.end() ? 0 : found - table.begin();
    umad_release_port(&port);
    return static_cast<int>(index);
}

} // namespace

umad_channel::open_port::open_port(const path_source& source) {
    // Without the module, libibumad would complain on the job's standard error.
    if (!file_descriptor{::open(IB_UMAD_ABI_DIR "/" IB_UMAD_ABI_FILE, O_RDONLY | O_CLOEXEC)}) {
        throw error{status::not_available, "the kernel module ib_umad is not loaded"};
    }
    errno = 0;
    id = umad_open_port(source.device.c_str(), source.port);
    if (id < 0) {
        // Its own result is EIO for whatever open() said.
        const int cause = id == -EIO && errno != 0 ? errno : -id;
        throw_errno(fmt::format("cannot open the umad device of {}:{} in /dev/infiniband",
                                source.device, source.port),
                    cause);
    }
    ::fcntl(umad_get_fd(id), F_SETFD, FD_CLOEXEC);
}

umad_channel::open_port::~open_port() {
    umad_close_port(id);
}

umad_channel::umad_channel(const path_source& source)
    : source_{source},
      port_{source},
      agent_{umad_register(port_.id, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, nullptr)},
      pkey_index_{default_pkey_index(source)} {
    if (agent_ < 0) throw_errno("cannot register with the umad device", -agent_);
}

void umad_channel::send(std::uint32_t id, const path_destination& destination,
                        std::chrono::milliseconds patience) {
    datagram query;
    query.set_packet(make_query(id, source_, destination));
    umad_set_addr_net(query.start(), htobe16(source_.sm_lid), htobe32(general_services_qp),
                      source_.sm_sl, htobe32(UMAD_QKEY));
    umad_set_pkey(query.start(), pkey_index_);
    for (;; needs_global_header_ = true) {
        if (needs_global_header_) add_global_header(*umad_get_mad_addr(query.start()), source_);
        const int result = umad_send(port_.id, agent_, query.start(), sizeof(umad_sa_packet),
                                     static_cast<int>(patience.count()), 0);
        if (result == 0) return;
        // So the kernel answers for a virtual port, which takes no packet without that header.
        if (errno != EINVAL || needs_global_header_) {
            throw_errno("cannot send to the subnet administrator");
        }
    }
}

std::optional<answer> umad_channel::receive() {
    for (;;) {
        datagram received;
        int length = sizeof(umad_sa_packet);
        if (umad_recv(port_.id, received.start(), &length, 0) < 0) return std::nullopt;
        // A query that timed out comes back too, with a status.
        const umad_sa_packet packet = received.packet();
        if (umad_status(received.start()) == 0 && packet.mad_hdr.method == UMAD_METHOD_GET_RESP) {
            return read_answer(packet);
        }
    }
}

} // namespace moor::sa
