#pragma once

#include "components/path/sa/channel.hpp"

namespace moor::sa {

class umad_channel final : public channel {
public:
    /// Throws if this process may not ask. `source` must outlive this.
    explicit umad_channel(const path_source& source);

    void send(std::uint32_t id, const path_destination& destination,
              std::chrono::milliseconds patience) override;
    std::optional<answer> receive() override;

private:
    /// Closing it unregisters the agent too.
    struct open_port {
        explicit open_port(const path_source& source);
        open_port(const open_port&) = delete;
        open_port& operator=(const open_port&) = delete;
        ~open_port();

        int id = -1;
    };

    const path_source& source_;
    open_port port_;
    int agent_;
    int pkey_index_;
    bool needs_global_header_ = false;
};

} // namespace moor::sa
