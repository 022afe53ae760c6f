// The state machine that makes one connection between two ranks, whichever managers they have.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <moor/cpc.hpp>

namespace moor {

/// One way to a peer.
struct route {
    cpc* manager = nullptr;
    const local_port* local = nullptr;
    port_address remote;
    bytes listener;
    std::chrono::milliseconds deadline{}; ///< For all its tries together.
    bool needs_probe = false;   ///< The ports may be unconnected, and the manager would not notice.
    bool is_first_look = false; ///< The deadline is short, so a search for the path does not count.
    /// It is passed over if the routes before it have taken this long.
    std::chrono::milliseconds latest_start = std::chrono::milliseconds::max();
};

/// A request whose token was right.
struct incoming_request {
    std::unique_ptr<cpc_link> link;
    connection_request request;
    cpc* manager = nullptr;
    const local_port* local = nullptr;
};

/// How a connection came about.
struct connection_outcome {
    const cpc& manager;
    port_address remote;
    bool we_called;
    std::span<const rejection> passed_over; ///< The other managers that were tried first.
};

/// What a connection needs of its transport.
class MOOR_EXPORT connection_host {
public:
    struct offer {
        ibv_qp& queue_pair;
        connection_terms terms;
    };

    virtual ~connection_host() = default;

    /// Makes a queue pair that has buffers to receive into. Throws status::out_of_resource if
    /// trying later may help.
    virtual offer prepare(const local_port& port) = 0;
    /// Gives up that queue pair, if there is one.
    virtual void discard() noexcept = 0;
    /// Sends something that needs no answer from the peer's program. Leads to probed() or broken().
    virtual void probe() = 0;
    /// Looks at what the queue pair has received, which may lead to any call on the connection.
    virtual void catch_up() noexcept = 0;
    /// Leads to alarm(), and replaces any earlier alarm.
    virtual void set_alarm(std::optional<std::chrono::milliseconds> delay) = 0;
    [[nodiscard]] virtual std::chrono::steady_clock::time_point now() const noexcept {
        return std::chrono::steady_clock::now();
    }

    virtual void connected(const connection_terms& theirs, const connection_outcome& how) = 0;
    /// The peer was refused, and will try again or try another way.
    virtual void could_not_accept(const cpc& manager, const std::string& reason) = 0;
    /// Called at most once. The reason is empty if the peer is finishing in good order.
    virtual void failed(const std::string& reason) noexcept = 0;
};

/// Tries each route in turn. When both ranks call at once, the lower one's attempt goes on.
class MOOR_EXPORT connection final : public link_events {
public:
    enum class phase : std::uint8_t {
        idle,
        calling,   ///< Our request is under way.
        probing,   ///< It was accepted; the ports have yet to prove connected.
        pausing,   ///< Between our attempts.
        accepting, ///< We accepted the peer's request, and await its confirmation.
        established,
        ended,
    };

    connection(connection_host& host, process_name self, process_name peer,
               std::chrono::milliseconds timeout) noexcept;

    [[nodiscard]] phase state() const noexcept { return phase_; }
    [[nodiscard]] std::span<const route> routes() const noexcept { return routes_; }

    /// Comes before open(), and at most once.
    void set_routes(std::vector<route> routes, const token& admission) noexcept;

    /// Starts connecting, unless that has begun.
    void open() noexcept;
    void requested(incoming_request incoming) noexcept;
    void probed() noexcept;
    void alarm() noexcept;
    /// Leaves for good, without a call to failed().
    void end() noexcept;

    void searching() noexcept override;
    void sent() noexcept override;
    void found_no_path(const std::string& reason) noexcept override;
    void answered(connection_terms theirs) noexcept override;
    void refused(refusal why) noexcept override;
    void confirmed() noexcept override;
    void broken(const std::string& reason) noexcept override;

private:
    template <class Step>
    void guarded(Step step) noexcept;

    void call();
    void confirm();
    void establish();
    void accept(incoming_request& incoming);
    [[nodiscard]] std::optional<refusal> objection_to(const connection_request& request) const;

    void resume();
    void wait_for_peer();
    void wait_for_resources(const std::string& reason);
    void retry_or_move_on(const std::string& reason);
    void move_on(const std::string& reason);
    std::chrono::milliseconds pause(std::chrono::milliseconds at_least);
    [[nodiscard]] std::chrono::milliseconds attempt_time() const noexcept;
    void abandon() noexcept;
    void fail(const std::string& reason) noexcept;

    connection_host& host_;
    process_name self_;
    bool has_precedence_;
    std::chrono::milliseconds timeout_;
    std::vector<route> routes_;
    token admission_;

    phase phase_ = phase::idle;
    bool wanted_ = false;           ///< open() was called.
    bool turned_peer_away_ = false; ///< It will call again, and its way may work if ours do not.
    std::size_t route_ = 0;
    std::uint32_t serial_ = 0;
    std::uint32_t peer_serial_ = 0;
    std::vector<rejection> failures_;

    struct route_history {
        unsigned breaks = 0;
        std::chrono::milliseconds spent{}; ///< In tries that broke.
        std::chrono::milliseconds paused{};
    };
    route_history this_route_;
    std::chrono::steady_clock::time_point called_at_;
    // Each kind of wait has a bound of its own.
    std::chrono::milliseconds spent_on_routes_{};
    std::chrono::milliseconds spent_on_peer_{};
    std::chrono::milliseconds spent_on_shortage_{};

    std::unique_ptr<cpc_link> link_;
    const cpc* manager_ = nullptr;
    connection_terms theirs_;
};

} // namespace moor
