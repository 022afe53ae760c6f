#pragma once

#include <filesystem>
#include <utility>
#include <vector>

#include <moor/path.hpp>

#include "test/support/folders.hpp"

namespace moor::test {

inline gid_bytes gid_of(unsigned lid) {
    gid_bytes gid{0xfe, 0x80};
    gid[14] = static_cast<std::uint8_t>(lid >> 8U);
    gid[15] = static_cast<std::uint8_t>(lid);
    return gid;
}

/// A node of its own, with an InfiniBand port that has no umad device.
struct node {
    explicit node(std::vector<setting> settings = {}) : owner{options(std::move(settings))} {}

    /// Every field depends on the LID, so that a mix of two paths shows.
    [[nodiscard]] path_record path_to(std::uint16_t lid) const {
        return {.sgid = source.gid,
                .dgid = gid_of(lid),
                .slid = source.lid,
                .dlid = lid,
                .pkey = source.pkey,
                .sl = static_cast<std::uint8_t>(lid % 16),
                .mtu = known_mtu(1U + lid % 5U),
                .rate = static_cast<std::uint8_t>(lid % 17),
                .packet_lifetime = static_cast<std::uint8_t>(lid % 31),
                .hop_limit = static_cast<std::uint8_t>(lid % 251),
                .traffic_class = static_cast<std::uint8_t>(lid % 241),
                .flow_label = lid * 13U};
    }

    [[nodiscard]] std::filesystem::path cache_file() const {
        return std::filesystem::directory_iterator {
            folder.path()
            } -> path();
    }

    temporary_folder folder;
    std::vector<help_message> messages;
    context owner;
    path_source source{
        .device = "absent0", .lid = 1, .sm_lid = 900, .gid = gid_of(1), .mtu = IBV_MTU_4096};

private:
    runtime_options options(std::vector<setting> settings) {
        settings.push_back({"node_directory", folder.path()});
        return {std::move(settings), [this](const help_message& one) { messages.push_back(one); }};
    }
};

} // namespace moor::test
