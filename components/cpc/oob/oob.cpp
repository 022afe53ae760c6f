// Exchanges queue-pair numbers outside the fabric, through a small TCP listener.
#include <algorithm>
#include <chrono>
#include <list>
#include <utility>

#include <moor/path_record.hpp>

#include "components/cpc/oob/link.hpp"

namespace moor::oob {
namespace {

using namespace std::chrono_literals;

/// Callers that have yet to say who they are. One more displaces the oldest, which, if it is a
/// peer after all, calls again.
constexpr std::size_t most_unknown_callers = 256;
constexpr auto rest_without_descriptors = 100ms;

cpc_resources unless_iwarp(cpc_resources offered) {
    if (offered.port.address.kind != port_kind::iwarp) return offered;
    throw error{status::not_available, "on iWARP only the RDMA CM can connect queue pairs"};
}

/// A RoCE port's own address is the surest. Loopback serves a node that has no other.
std::vector<ip_address> hosts_to_publish(const port_address& port) {
    std::vector<ip_address> hosts = local_addresses();
    std::erase_if(hosts, is_link_local);
    std::ranges::stable_sort(hosts, {}, [&](const ip_address& host) {
        return std::tuple{host != port.gid, is_loopback(host), !is_ipv4(host)};
    });
    if (hosts.empty()) throw error{status::not_available, "this node has no IP address"};
    hosts.resize(std::min(hosts.size(), listener_address::most_hosts));
    return hosts;
}

class manager final : public cpc {
public:
    static constexpr int priority = 40;
    static constexpr std::string_view summary = "Exchanges queue-pair numbers over TCP";

    manager(context& owner, const params& /*unused*/, const resources& offered)
        : site_{unless_iwarp(offered)},
          timeout_{owner.read<cpc_params>("cpc_base_").timeout},
          published_{token::random(), listener_.port, hosts_to_publish(site_.port.address)} {
        listen();
    }

    [[nodiscard]] bytes address() const override { return published_.encode(); }

    [[nodiscard]] bool proves_path() const noexcept override { return false; }

    std::unique_ptr<cpc_link> connect(const port_address& remote, byte_view listener,
                                      const connection_request& request, ibv_qp& queue_pair,
                                      link_events& events) override {
        if (remote.kind == port_kind::infiniband &&
            subnet_prefix(remote.gid) != subnet_prefix(site_.port.address.gid)) {
            throw error{status::unreachable,
                        "the peer is on another InfiniBand subnet, where its LID does not lead"};
        }
        return std::make_unique<link>(site_, listener_address::decode(listener), remote, request,
                                      queue_pair, events);
    }

private:
    struct unknown_caller {
        std::unique_ptr<stream> connection;
        subscription deadline;
    };
    using caller_place = std::list<unknown_caller>::iterator;

    void listen() {
        watch_ = site_.serial.watch(listener_.socket.get(), readiness::readable,
                                    [this] { take_caller(); });
    }

    void take_caller() {
        file_descriptor socket{
            ::accept4(listener_.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
        if (socket) return greet(std::move(socket));
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
            // The listener stays readable, and watching it would spin.
            if (!callers_.empty()) return callers_.pop_front();
            watch_ = site_.serial.after(rest_without_descriptors, [this] { listen(); });
        }
    }

    void greet(file_descriptor socket) {
        if (callers_.size() == most_unknown_callers) callers_.pop_front();
        const auto caller = callers_.emplace(callers_.end());
        try {
            caller->connection = std::make_unique<stream>(site_.serial, std::move(socket));
            caller->connection->send(published_.identity);
            caller->connection->watch([this, caller] { read_call(caller); });
            caller->deadline =
                site_.serial.after(timeout_, [this, caller] { callers_.erase(caller); });
        } catch (const std::exception&) {
            callers_.erase(caller);
        }
    }

    void read_call(caller_place caller) {
        std::optional<call_record> call;
        try {
            call = caller->connection->receive<call_record>();
        } catch (const error&) {
            callers_.erase(caller);
        }
        if (!call) return;
        auto made = std::make_unique<link>(site_, std::move(caller->connection), *call);
        callers_.erase(caller);
        site_.on_request(*this, std::move(made), call->request);
    }

    cpc_resources site_;
    std::chrono::milliseconds timeout_;
    listening_socket listener_;
    listener_address published_;
    std::list<unknown_caller> callers_;
    subscription watch_;
};

} // namespace
} // namespace moor::oob

MOOR_COMPONENT(cpc, oob, moor::oob::manager);
