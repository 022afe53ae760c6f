#pragma once

#include <string>
#include <vector>

#include <moor/transport.hpp>

namespace moor {

/// All that a rank publishes.
struct address_card {
    struct entry {
        std::string transport;
        bytes address;
    };

    token admission;
    std::vector<entry> entries;      ///< In the rank's order of preference.
    std::vector<rejection> declined; ///< So that a peer can say why this rank is out of reach.

    [[nodiscard]] bytes encode() const;
    /// Throws if the bytes are damaged, or of another version.
    static address_card decode(byte_view published);

    [[nodiscard]] const entry* find(std::string_view transport) const noexcept;
};

} // namespace moor
