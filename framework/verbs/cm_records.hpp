// The private data of the CM's messages. Nothing here needs a device.
#pragma once

#include <array>
#include <optional>

#include <moor/cpc.hpp>
#include <moor/verbs.hpp>

namespace moor {

/// As much as a request can carry.
inline constexpr std::size_t most_private_data = 56;

/// Starts all private data. With AF_IB nothing precedes it, and the kernel delivers a request to
/// such a listener only if its first two bytes cannot be taken for the header of an IP one.
using cm_signature = std::array<char, 6>;
inline constexpr cm_signature moor_signature{0, 0, 'm', 'o', 'o', 'r'};

struct cm_request {
    cm_signature mark = moor_signature;
    path_limits limits;
    connection_request request;
};
static_assert(sizeof(cm_request) <= most_private_data);

struct cm_answer {
    cm_signature mark = moor_signature;
    std::uint16_t unused = 0;
    connection_terms terms;
};

struct cm_refusal {
    cm_signature mark = moor_signature;
    refusal why{};
};

/// Empty unless it is one of moor's. The CM pads what it carries, so `data` may be longer.
template <plain_value Record>
std::optional<Record> read_cm_record(byte_view data) {
    if (data.size() < sizeof(Record)) return std::nullopt;
    const auto record = byte_reader{data}.take<Record>();
    return record.mark == moor_signature ? std::optional{record} : std::nullopt;
}

} // namespace moor
