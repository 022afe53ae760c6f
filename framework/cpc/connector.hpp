#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <moor/routes.hpp>

namespace moor {

/// A transport's connection managers, on all its ports. Used with the strand locked.
class MOOR_EXPORT connector {
public:
    using request_handler = std::function<void(incoming_request)>;

    /// Listens on the ports, which come nearest first and outlive this. A port that every manager
    /// declines is left out; if none is left, throws each manager's reason.
    connector(context& owner, const transport_resources& offered,
              std::span<const local_port* const> ports, request_handler on_request);
    connector(const connector&) = delete;
    connector& operator=(const connector&) = delete;
    ~connector();

    [[nodiscard]] bytes address() const { return write_cards(cards_); }
    [[nodiscard]] const local_port& nearest_port() const noexcept { return *cards_.front().own; }
    [[nodiscard]] std::chrono::milliseconds timeout() const noexcept { return timeout_; }

    /// Throws the reason if there is none.
    [[nodiscard]] std::vector<route> routes_to(const peer_address& peer) const;

    /// The part of address() that leads to one port, with as many managers as fit in `most` bytes.
    [[nodiscard]] bytes address_of(const local_port& port, std::size_t most) const;
    /// The routes from one port only.
    [[nodiscard]] std::vector<route> routes_between(const local_port& port,
                                                    const peer_address& peer) const;

    /// As cpc::hurry().
    void hurry() noexcept;

    /// The port's addresses or its subnet manager have changed, so its known paths are void.
    void port_changed(const local_port& port);

private:
    struct station;

    std::vector<rejection> listen_on(const local_port& port, strand& serial);
    [[nodiscard]] const port_card& card_of(const local_port& port) const noexcept;
    void admit(incoming_request incoming);

    context& owner_;
    process_name self_;
    token admission_;
    std::chrono::milliseconds timeout_;
    request_handler on_request_;
    std::vector<std::unique_ptr<station>> stations_;
    std::vector<port_card> cards_;
};

} // namespace moor
