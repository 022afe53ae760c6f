// The rules for connection managers: two of them on one real port, with real queue pairs.
#include <deque>
#include <thread>

#include <moor/cpc.hpp>
#include <moor/verbs.hpp>

#include "tools/conformance/rank.hpp"

namespace moor::tools::conformance {
namespace {

constexpr connection_terms callers_terms{0x0102'0304, 0x0506'0708, 0x090a, 0x0b0c};
constexpr connection_terms listeners_terms{0xf1f2'f3f4, 0xf5f6'f7f8, 0xf9fa, 0xfbfc};

template <plain_value Value>
bool same(const Value& one, const Value& other) {
    return std::ranges::equal(bytes_of(one), bytes_of(other));
}

template <class Object>
Object* made(Object* result, std::string_view action) {
    if (result == nullptr) throw_errno(action);
    return result;
}

/// The subject as the only manager of the transport that finds the ports.
subject through_verbs(const subject& tested) {
    subject carrier = tested;
    carrier.name = "verbs";
    return carrier;
}

/// A queue pair with one word of memory.
class wire_end {
public:
    explicit wire_end(ibv_context& device)
        : domain_{made(::ibv_alloc_pd(&device), "ibv_alloc_pd")},
          completions_{made(::ibv_create_cq(&device, 4, nullptr, nullptr, 0), "ibv_create_cq")},
          memory_{made(::ibv_reg_mr_iova2(domain_.get(), &word, sizeof word, address(),
                                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                              IBV_ACCESS_REMOTE_WRITE),
                       "ibv_reg_mr")} {
        ibv_qp_init_attr wanted{};
        wanted.send_cq = wanted.recv_cq = completions_.get();
        wanted.cap = {2, 2, 1, 1, 0};
        wanted.qp_type = IBV_QPT_RC;
        wanted.sq_sig_all = 1;
        queue_pair.reset(made(::ibv_create_qp(domain_.get(), &wanted), "ibv_create_qp"));
    }

    void receive() {
        ibv_sge piece{address(), sizeof word, memory_->lkey};
        ibv_recv_wr request{0, nullptr, &piece, 1};
        ibv_recv_wr* refused = nullptr;
        check_verbs(::ibv_post_recv(queue_pair.get(), &request, &refused), "posting a receive");
    }

    void post(ibv_wr_opcode operation, const wire_end& peer) {
        ibv_sge piece{address(), sizeof word, memory_->lkey};
        ibv_send_wr request{};
        request.sg_list = &piece;
        request.num_sge = 1;
        request.opcode = operation;
        request.wr.rdma = {peer.address(), peer.memory_->rkey};
        ibv_send_wr* refused = nullptr;
        check_verbs(::ibv_post_send(queue_pair.get(), &request, &refused), "posting a send");
    }

    void await_completion(const subject& tested) {
        ibv_wc done{};
        tested.await([&] { return ::ibv_poll_cq(completions_.get(), 1, &done) == 1; },
                     "no packet got through");
        require(done.status == IBV_WC_SUCCESS, ::ibv_wc_status_str(done.status));
    }

    std::uint64_t word = 0;

private:
    [[nodiscard]] std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(&word); }

    owned<ibv_pd, ::ibv_dealloc_pd> domain_;
    owned<ibv_cq, ::ibv_destroy_cq> completions_;
    owned<ibv_mr, ::ibv_dereg_mr> memory_;

public:
    owned<ibv_qp, ::ibv_destroy_qp> queue_pair;
};

/// One end of an attempt. As a real one does, it destroys its link from inside a last event.
struct link_end final : wire_end, link_events {
    using wire_end::wire_end;

    /// Makes a call on the manager or the link, during which no event may come.
    template <class Call>
    void calling(Call call) {
        is_calling = true;
        try {
            call();
        } catch (const error& failure) {
            is_calling = false;
            return broken(failure.what());
        }
        is_calling = false;
    }

    void accept() {
        calling([&] { link->accept(*queue_pair, listeners_terms, *this); });
    }

    void hang_up() noexcept {
        is_over = true;
        link.reset();
    }

    void heard() const noexcept {
        require(!is_calling, "an event came from inside a call, not from a handler");
        require(!is_over, "an event came after its link was destroyed");
    }

    void searching() noexcept override { heard(); }
    void sent() noexcept override { heard(); }
    void found_no_path(const std::string& reason) noexcept override { broken(reason); }
    void answered(connection_terms theirs) noexcept override {
        heard();
        require(!answer, "answered() came twice");
        answer = theirs;
    }
    void refused(refusal why) noexcept override {
        heard();
        refused_as = why;
        hang_up();
    }
    void confirmed() noexcept override {
        heard();
        is_confirmed = true;
    }
    void broken(const std::string& reason) noexcept override {
        heard();
        require(!reason.empty(), "a failure has no reason");
        hang_up();
        breakage = reason;
    }

    std::unique_ptr<cpc_link> link;
    std::optional<connection_terms> answer;
    std::optional<refusal> refused_as;
    std::string breakage;
    bool is_confirmed = false;
    bool is_calling = false;
    bool is_over = false;
};

struct handshake {
    handshake(ibv_context& device, std::optional<refusal> verdict)
        : caller{device}, listener{device}, planned_refusal{verdict} {}

    link_end caller;
    link_end listener;
    std::optional<refusal> planned_refusal;
    connection_request request{};
    bool has_arrived = false;
};

class manager_trial {
public:
    explicit manager_trial(const subject& tested) : tested_{tested} {
        const std::lock_guard lock{host_.serial};
        site_->on_request = [this](cpc& by, std::unique_ptr<cpc_link> link,
                                   const connection_request& request) {
            require(&by == listener_.get(), "a request came with the wrong manager");
            answer(std::move(link), request);
        };
        caller_ = tested.make<cpc>(host_.owner, *site_);
        listener_ = tested.make<cpc>(host_.owner, *site_);
        published_ = listener_->address();
    }
    ~manager_trial() {
        const std::lock_guard lock{host_.serial};
        handshakes_.clear();
        listener_.reset();
        caller_.reset();
    }

    handshake& call(std::optional<refusal> verdict = {}) {
        const std::lock_guard lock{host_.serial};
        const auto serial = static_cast<std::uint32_t>(handshakes_.size());
        handshake& it = handshakes_.emplace_back(*site_->port.device, verdict);
        it.request = {token::random(), {0xa1a2'a3a4, 0xb1b2'b3b4},
                      serial,          callers_terms,
                      0xc1c2'c3c4,     verdict ? errand::leave : errand::connect};
        it.caller.calling([&] {
            it.caller.link = caller_->connect(site_->port.address, bytes{published_}, it.request,
                                              *it.caller.queue_pair, it.caller);
        });
        return it;
    }

    /// Sees an attempt through, and uses its connection in both directions.
    handshake& complete(handshake& it) {
        const auto await_step = [&](const auto& done, std::string_view otherwise) {
            await(
                [&] {
                    const std::string breakage = it.caller.breakage + it.listener.breakage;
                    require(breakage.empty(), "the attempt broke: " + breakage);
                    require(!it.caller.refused_as, "the caller heard a refusal that nobody gave");
                    return done();
                },
                otherwise);
        };
        await_step([&] { return it.has_arrived; }, "the request did not arrive");
        await_step([&] { return it.caller.answer.has_value(); }, "answered() did not come");
        locked([&] {
            require(same(*it.caller.answer, listeners_terms), "the listener's terms were changed");
            require(!it.listener.is_confirmed, "confirmed() came before confirm()");
            if (it.caller.link) it.caller.calling([&] { it.caller.link->confirm(); });
        });
        // iWARP has no third leg.
        await_step([&] { return it.listener.is_confirmed || is_iwarp(); },
                   "confirmed() did not come");

        it.caller.word = 1;
        it.listener.receive();
        it.caller.post(IBV_WR_SEND, it.listener);
        it.caller.await_completion(tested_);
        it.listener.await_completion(tested_);
        it.caller.word += it.listener.word;
        it.listener.post(IBV_WR_RDMA_READ, it.caller);
        it.listener.await_completion(tested_);
        require(it.listener.word == 2, "the data went astray");
        return it;
    }

    void await(const std::function<bool()>& done, std::string_view otherwise) {
        tested_.await([&] { return locked(done); }, otherwise);
    }

    template <class Action>
    std::invoke_result_t<Action> locked(const Action& action) {
        const std::lock_guard lock{host_.serial};
        return action();
    }

    void stop_listening() {
        locked([&] { listener_.reset(); });
    }

    /// There the kernel makes a caller that leaves wait for the answer to its request.
    [[nodiscard]] bool is_iwarp() const { return site_->port.address.kind == port_kind::iwarp; }

    bool defers_answers = false;

private:
    /// Borrows what the transport offers its own manager.
    subject observed() {
        subject carrier = through_verbs(tested_);
        carrier.options.observer = [this](const attempt& tried) {
            if (site_ || tried.failure || tried.framework.name != cpc::framework.name) return;
            site_.emplace(tried.offered.get<cpc_resources>());
        };
        return carrier;
    }

    void answer(std::unique_ptr<cpc_link> link, const connection_request& request) {
        require(request.serial < handshakes_.size() &&
                    same(request, handshakes_[request.serial].request),
                "a request was changed on its way");
        handshake& it = handshakes_[request.serial];
        if (std::exchange(it.has_arrived, true)) return link->refuse(refusal::crossed);
        if (it.planned_refusal) return link->refuse(*it.planned_refusal);
        it.listener.link = std::move(link);
        if (!defers_answers) it.listener.accept();
    }

    const subject& tested_;
    std::optional<cpc_resources> site_;
    rank host_{observed(), 0};
    std::unique_ptr<cpc> caller_;
    std::unique_ptr<cpc> listener_;
    bytes published_;
    std::deque<handshake> handshakes_;
};

void connects(const subject& tested) {
    manager_trial it{tested};
    it.complete(it.call());
}

void connects_many(const subject& tested) {
    manager_trial it{tested};
    std::array<handshake*, 8> calls{};
    for (handshake*& each : calls) each = &it.call();
    for (handshake* const each : calls) it.complete(*each);
}

void refuses(const subject& tested) {
    manager_trial it{tested};
    for (const refusal why :
         {refusal::stranger, refusal::crossed, refusal::shortage, refusal::unable, refusal::closing,
          refusal::busy, refusal::noted, refusal::given_up}) {
        const link_end& caller = it.call(why).caller;
        it.await([&] { return caller.is_over; }, "refused() did not come");
        require(caller.refused_as == why, "the caller did not hear the reason that was given");
    }
}

void hangs_up(const subject& tested) {
    manager_trial it{tested};
    for (const bool caller_leaves : {true, false}) {
        handshake& connected = it.complete(it.call());
        link_end& leaver = caller_leaves ? connected.caller : connected.listener;
        link_end& stayer = caller_leaves ? connected.listener : connected.caller;
        it.locked([&] { leaver.hang_up(); });
        it.await([&] { return !stayer.breakage.empty(); }, "the other end did not hear broken()");
    }
}

void abandons(const subject& tested) {
    manager_trial it{tested};
    for (int pause = 0; pause < 8; ++pause) {
        handshake& begun = it.call();
        if (it.is_iwarp()) it.await([&] { return begun.has_arrived; }, "a request did not arrive");
        std::this_thread::sleep_for(std::chrono::microseconds{(1 << pause) * 20});
        it.locked([&] { begun.caller.hang_up(); });
    }
    it.complete(it.call());
}

void defers(const subject& tested) {
    manager_trial it{tested};
    it.defers_answers = true;
    handshake& patient = it.call();
    handshake& impatient = it.call();
    it.await([&] { return patient.has_arrived && impatient.has_arrived; },
             "a request did not arrive");
    if (!it.is_iwarp()) it.locked([&] { impatient.caller.hang_up(); });
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    it.locked([&] {
        patient.listener.accept();
        impatient.listener.accept();
    });
    if (it.is_iwarp()) it.locked([&] { impatient.caller.hang_up(); });
    it.complete(patient);
    it.await([&] { return impatient.listener.is_over; },
             "accepting a caller that had left did not fail");
}

void finds_nobody(const subject& tested) {
    manager_trial it{tested};
    it.stop_listening();
    const link_end& caller = it.call().caller;
    it.await([&] { return caller.is_over; }, "the attempt did not fail");
}

void carries(const subject& tested) {
    check_delivery(through_verbs(tested));
}

} // namespace

std::span<const rule> cpc_rules() {
    static constexpr std::array rules{
        rule{"connects", "Request and terms arrive intact, and the queue pairs work", connects},
        rule{"many", "Several attempts can be under way at once", connects_many},
        rule{"refuses", "The caller hears each reason for a refusal", refuses},
        rule{"leaves", "Destroying either end of a connection tells the other", hangs_up},
        rule{"abandons", "An attempt may be destroyed at any stage, and is then mute", abandons},
        rule{"defers", "A request can be answered later, even if its caller left", defers},
        rule{"absence", "Calling a listener that is gone fails", finds_nobody},
        rule{"carries", "Ranks that all call at once get their messages through", carries},
    };
    return rules;
}

} // namespace moor::tools::conformance
