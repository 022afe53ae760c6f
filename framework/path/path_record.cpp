#include <bit>

#include <arpa/inet.h>
#include <fmt/format.h>

#include <moor/path_record.hpp>

namespace moor {
namespace {

// The MTU, rate and lifetime each keep a selector in their top two bits.
constexpr unsigned value_mask = 0x3f;
constexpr unsigned exactly = 2U << 6U;

constexpr unsigned sl_mask = 0xf;
constexpr unsigned flow_label_mask = 0xfffff;

std::uint8_t selected(unsigned value) {
    return static_cast<std::uint8_t>(exactly | value);
}

std::uint8_t value_of(std::uint8_t field) {
    return static_cast<std::uint8_t>(field & value_mask);
}

} // namespace

std::string format_gid(const gid_bytes& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return ::inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

std::uint64_t subnet_prefix(const gid_bytes& gid) noexcept {
    return be64toh(std::bit_cast<ibv_gid>(gid).global.subnet_prefix);
}

std::string to_string(const path_destination& destination) {
    if (!destination.has_gid()) return fmt::format("LID {}", destination.lid);
    if (destination.lid == 0) return format_gid(destination.gid);
    return fmt::format("LID {} ({})", destination.lid, format_gid(destination.gid));
}

path_record path_record::from(const ibv_path_record& wire) noexcept {
    const std::uint32_t flow_and_hops = be32toh(wire.flowlabel_hoplimit);
    return {.sgid = std::bit_cast<gid_bytes>(wire.sgid),
            .dgid = std::bit_cast<gid_bytes>(wire.dgid),
            .slid = be16toh(wire.slid),
            .dlid = be16toh(wire.dlid),
            .pkey = be16toh(wire.pkey),
            .sl = static_cast<std::uint8_t>(be16toh(wire.qosclass_sl) & sl_mask),
            .mtu = known_mtu(value_of(wire.mtu)),
            .rate = value_of(wire.rate),
            .packet_lifetime = value_of(wire.packetlifetime),
            .hop_limit = static_cast<std::uint8_t>(flow_and_hops),
            .traffic_class = wire.tclass,
            .flow_label = flow_and_hops >> 8U & flow_label_mask};
}

path_record path_record::from(const ibv_sa_path_rec& route) noexcept {
    return {.sgid = std::bit_cast<gid_bytes>(route.sgid),
            .dgid = std::bit_cast<gid_bytes>(route.dgid),
            .slid = be16toh(route.slid),
            .dlid = be16toh(route.dlid),
            .pkey = be16toh(route.pkey),
            .sl = route.sl,
            .mtu = known_mtu(value_of(route.mtu)),
            .rate = value_of(route.rate),
            .packet_lifetime = value_of(route.packet_life_time),
            .hop_limit = route.hop_limit,
            .traffic_class = route.traffic_class,
            .flow_label = be32toh(route.flow_label) & flow_label_mask};
}

ibv_path_data path_record::to_path_data() const noexcept {
    // The kernel takes these flags and no others.
    return {.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
            .reserved = 0,
            .path = {.service_id = 0,
                     .dgid = std::bit_cast<ibv_gid>(dgid),
                     .sgid = std::bit_cast<ibv_gid>(sgid),
                     .dlid = htobe16(dlid),
                     .slid = htobe16(slid),
                     .flowlabel_hoplimit = htobe32(flow_label << 8U | hop_limit),
                     .tclass = traffic_class,
                     .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
                     .pkey = htobe16(pkey),
                     .qosclass_sl = htobe16(sl),
                     .mtu = selected(mtu),
                     .rate = selected(rate),
                     .packetlifetime = selected(packet_lifetime),
                     .preference = 0,
                     .reserved = {}}};
}

} // namespace moor
