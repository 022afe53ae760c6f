// Open MPI's syntax for receive queues, such as P,128,256,192,128:S,65536,256,192,128.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <moor/export.hpp>

namespace moor {

struct receive_queue {
    static constexpr std::uint32_t largest_size = 4U << 20U;
    static constexpr std::uint32_t most_buffers = 1U << 20U;

    bool per_peer = false;     ///< P, as against S or X.
    std::uint32_t size = 0;    ///< Of each buffer.
    std::uint32_t buffers = 0; ///< At most; for each peer, if `per_peer`.
    std::uint32_t first = 0;   ///< How many of them are posted from the start.
    std::uint32_t credits = 0; ///< Messages that one peer may have under way; 0 if not given.

    friend bool operator==(const receive_queue&, const receive_queue&) = default;
};

inline constexpr std::size_t longest_receive_queues = 1024;

/// Empty for a blank text. Throws status::bad_parameter, naming the queue and the field at fault.
MOOR_EXPORT std::vector<receive_queue> parse_receive_queues(std::string_view text);

/// A text that parse_receive_queues() reads back as `queue`.
MOOR_EXPORT std::string to_string(const receive_queue& queue);

} // namespace moor
