#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <moor/path_record.hpp>

namespace moor::sa {

struct answer {
    enum class kind { found, no_path, busy, refused };

    std::uint32_t id = 0;
    kind says = kind::found;
    path_record path{};
    std::uint16_t status = 0; ///< As the datagram has it.
};

/// Carries queries to the subnet administrator. It neither blocks nor retries.
class channel {
public:
    virtual ~channel() = default;

    /// An answer that takes longer than `patience` may be lost. Throws if nothing can be sent.
    virtual void send(std::uint32_t id, const path_destination& destination,
                      std::chrono::milliseconds patience) = 0;
    virtual std::optional<answer> receive() = 0;
};

} // namespace moor::sa
