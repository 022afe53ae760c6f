#include "test/bench/connect_contestants.hpp"

#include <thread>
#include <vector>

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <ucp/api/ucp.h>

#include <moor/verbs.hpp>

#include "test/verbs/bare_rank.hpp"

namespace moor::bench {
namespace {

template <class Result>
Result* require(Result* made, std::string_view action) {
    if (made == nullptr) throw_errno(action);
    return made;
}

template <class Condition>
void wait_for(Condition done) {
    if (!test::eventually(done)) throw error{status::failure, "a connection never came"};
}

/// Eight ranks have 28 pairs.
class moor_ranks final : public connect_contestant {
public:
    moor_ranks(const std::string& manager, const std::string& port)
        : job_{8, {{"cpc", manager}, {"transport_verbs_if_include", port}}} {}

    void connect() override {
        if (++caller_ >= callee_) caller_ = 0, ++callee_;
        test::bare_rank& from = job_[caller_];
        test::bare_rank& to = job_[callee_];
        from.post(to, 1);
        wait_for([&] { return from.poll(), to.poll(), to.received_from(caller_) == 1; });
    }

private:
    test::bare_job job_;
    std::uint32_t caller_ = 0;
    std::uint32_t callee_ = 0;
};

/// The least that librdmacm allows: all queues but the queue pair are shared, and events are
/// polled.
class bare_librdmacm final : public connect_contestant {
public:
    explicit bare_librdmacm(const std::string& address) {
        make_nonblocking(events_->fd);
        place_.sin_family = AF_INET;
        if (::inet_pton(AF_INET, address.c_str(), &place_.sin_addr) != 1) {
            throw error{status::bad_parameter, address + " is no IPv4 address"};
        }
        check_errno(::rdma_create_id(events_.get(), &listener_, nullptr, RDMA_PS_TCP), "create_id");
        ids_.emplace_back(listener_);
        check_errno(::rdma_bind_addr(listener_, place()), "binding to " + address);
        check_errno(::rdma_listen(listener_, 16), "listen");
        place_.sin_port = ::rdma_get_src_port(listener_);
        completions_.reset(
            require(::ibv_create_cq(listener_->verbs, 255, nullptr, nullptr, 0), "cq"));
    }
    ~bare_librdmacm() override {
        for (const auto& each : ids_) {
            if (each->qp != nullptr) ::rdma_destroy_qp(each.get());
        }
        completions_.reset();
    }

    void connect() override {
        rdma_cm_id* caller = nullptr;
        check_errno(::rdma_create_id(events_.get(), &caller, nullptr, RDMA_PS_TCP), "create_id");
        ids_.emplace_back(caller);
        check_errno(::rdma_resolve_addr(caller, nullptr, place(), 2000), "resolve_addr");
        await(RDMA_CM_EVENT_ADDR_RESOLVED);
        check_errno(::rdma_resolve_route(caller, 2000), "resolve_route");
        await(RDMA_CM_EVENT_ROUTE_RESOLVED);
        add_queue_pair(caller);
        check_errno(::rdma_connect(caller, nullptr), "connect");

        rdma_cm_id* const callee = ids_.emplace_back(await(RDMA_CM_EVENT_CONNECT_REQUEST)).get();
        add_queue_pair(callee);
        ibv_recv_wr receive{};
        ibv_recv_wr* refused_receive = nullptr;
        check_verbs(::ibv_post_recv(callee->qp, &receive, &refused_receive), "post_recv");
        check_errno(::rdma_accept(callee, nullptr), "accept");
        await(RDMA_CM_EVENT_ESTABLISHED);
        await(RDMA_CM_EVENT_ESTABLISHED);

        ibv_send_wr send{};
        send.opcode = IBV_WR_SEND;
        ibv_send_wr* refused_send = nullptr;
        check_verbs(::ibv_post_send(caller->qp, &send, &refused_send), "post_send");
        ibv_wc arrived{};
        wait_for([&] { return ::ibv_poll_cq(completions_.get(), 1, &arrived) == 1; });
        if (arrived.status != IBV_WC_SUCCESS) throw error{status::failure, "the message failed"};
    }

private:
    sockaddr* place() { return reinterpret_cast<sockaddr*>(&place_); }

    rdma_cm_id* await(rdma_cm_event_type wanted) {
        rdma_cm_event* next = nullptr;
        wait_for([&] { return ::rdma_get_cm_event(events_.get(), &next) == 0; });
        const rdma_cm_event event = *next;
        ::rdma_ack_cm_event(next);
        if (event.event != wanted) throw error{status::failure, ::rdma_event_str(event.event)};
        return event.id;
    }

    void add_queue_pair(rdma_cm_id* id) {
        ibv_qp_init_attr wanted{};
        wanted.qp_type = IBV_QPT_RC;
        wanted.send_cq = wanted.recv_cq = completions_.get();
        wanted.cap = {31, 31, 1, 1, 0};
        check_errno(::rdma_create_qp(id, nullptr, &wanted), "create_qp");
    }

    owned<rdma_event_channel, ::rdma_destroy_event_channel> events_{
        require(::rdma_create_event_channel(), "opening the RDMA CM")};
    std::vector<owned<rdma_cm_id, ::rdma_destroy_id>> ids_;
    owned<ibv_cq, ::ibv_destroy_cq> completions_;
    rdma_cm_id* listener_ = nullptr;
    sockaddr_in place_{};
};

void check_ucx(ucs_status_t result, const std::string& action) {
    if (result != UCS_OK) throw error{status::failure, action + ": " + ::ucs_status_string(result)};
}

/// Each endpoint between the two workers is a reliable connection of its own.
class ucx_workers final : public connect_contestant {
public:
    explicit ucx_workers(const std::string& port) {
        ::setenv("UCX_TLS", "rc_verbs,ud_verbs", 1);
        ::setenv("UCX_NET_DEVICES", port.c_str(), 1);
        ::setenv("UCX_UD_VERBS_ETH_DGID_CHECK", "n", 1);
        ucp_params_t wanted{};
        wanted.field_mask = UCP_PARAM_FIELD_FEATURES;
        wanted.features = UCP_FEATURE_TAG;
        ucp_context_h context = nullptr;
        check_ucx(::ucp_init(&wanted, nullptr, &context), "ucp_init");
        context_.reset(context);
        for (auto& each : workers_) {
            const ucp_worker_params_t defaults{};
            ucp_worker_h worker = nullptr;
            check_ucx(::ucp_worker_create(context, &defaults, &worker), "ucp_worker_create");
            each.reset(worker);
        }
        std::size_t length = 0;
        check_ucx(::ucp_worker_get_address(workers_[1].get(), &address_, &length), "get_address");
    }
    ~ucx_workers() override { ::ucp_worker_release_address(workers_[1].get(), address_); }

    void connect() override {
        const ucp_request_param_t defaults{};
        const ucs_status_ptr_t receive =
            ::ucp_tag_recv_nbx(workers_[1].get(), nullptr, 0, 0, 0, &defaults);
        ucp_ep_params_t wanted{};
        wanted.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        wanted.address = address_;
        ucp_ep_h endpoint = nullptr;
        check_ucx(::ucp_ep_create(workers_[0].get(), &wanted, &endpoint), "ucp_ep_create");
        finish(::ucp_tag_send_nbx(endpoint, nullptr, 0, 0, &defaults));
        finish(receive);
    }

private:
    void finish(ucs_status_ptr_t request) {
        if (!UCS_PTR_IS_PTR(request)) return check_ucx(UCS_PTR_STATUS(request), "a message");
        wait_for([&] {
            for (const auto& each : workers_) ::ucp_worker_progress(each.get());
            return ::ucp_request_check_status(request) != UCS_INPROGRESS;
        });
        check_ucx(::ucp_request_check_status(request), "a message");
        ::ucp_request_free(request);
    }

    owned<ucp_context, ::ucp_cleanup> context_;
    std::array<owned<ucp_worker, ::ucp_worker_destroy>, 2> workers_;
    ucp_address_t* address_ = nullptr;
};

} // namespace

std::unique_ptr<connect_contestant> make_moor(const std::string& manager, const std::string& port) {
    return std::make_unique<moor_ranks>(manager, port);
}

std::unique_ptr<connect_contestant> make_librdmacm(const std::string& address) {
    return std::make_unique<bare_librdmacm>(address);
}

std::unique_ptr<connect_contestant> make_ucx(const std::string& port) {
    return std::make_unique<ucx_workers>(port);
}

} // namespace moor::bench
