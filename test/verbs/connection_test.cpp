// The connection state machine, with a manager whose every event the test orders.
#include <deque>
#include <random>

#include <gmock/gmock.h>
#include <infiniband/verbs.h>

#include <moor/routes.hpp>

namespace moor {
namespace {

using namespace testing;
using namespace std::chrono_literals;
using phase = connection::phase;

class model_link;

/// One attempt: two ends, and what is on its way to each. A link sends in order.
struct wire {
    std::array<model_link*, 2> ends{};
    std::array<std::deque<std::function<void()>>, 2> pending;
    bool expired = false;
};

class model_link final : public cpc_link {
public:
    model_link(wire& shared, std::size_t side, link_events* events)
        : wire_{shared}, side_{side}, events_{events} {
        wire_.ends.at(side) = this;
    }
    ~model_link() override {
        wire_.ends.at(side_) = nullptr;
        tell([](link_events& peer) { peer.broken("hung up"); });
    }

    [[nodiscard]] port_address remote() const noexcept override { return {}; }
    void accept(ibv_qp& /*unused*/, const connection_terms& ours, link_events& events) override {
        events_ = &events;
        tell([ours](link_events& peer) { peer.answered(ours); });
    }
    void refuse(refusal why) noexcept override {
        tell([why](link_events& peer) { peer.refused(why); });
    }
    void confirm() override {
        tell([](link_events& peer) { peer.confirmed(); });
    }
    void expire() override { wire_.expired = true; }

private:
    void tell(const std::function<void(link_events&)>& news) {
        wire_.pending.at(1 - side_).emplace_back([&shared = wire_, other = 1 - side_, news] {
            if (shared.ends.at(other) != nullptr) news(*shared.ends.at(other)->events_);
        });
    }

    wire& wire_;
    std::size_t side_;
    link_events* events_;
};

/// A rank: its manager, its transport and its connection to the other rank.
struct model_rank final : cpc, connection_host {
    model_rank(std::deque<wire>& network, std::uint32_t self, std::size_t routes, bool probes)
        : wires{network}, machine{*this, {0, self}, {0, 1 - self}, 30s} {
        machine.set_routes(std::vector<route>(routes, {this, &port, {}, {}, 30s, probes}), {});
    }

    [[nodiscard]] bytes address() const override { return {}; }
    std::unique_ptr<cpc_link> connect(const port_address& /*unused*/, byte_view /*unused*/,
                                      const connection_request& request, ibv_qp& /*unused*/,
                                      link_events& events) override {
        wire& made = wires.emplace_back();
        made.pending[1].emplace_back([&made, request, to = peer] {
            to->machine.requested(
                {std::make_unique<model_link>(made, 1, nullptr), request, to, &to->port});
        });
        return std::make_unique<model_link>(made, 0, &events);
    }

    offer prepare(const local_port& /*unused*/) override {
        EXPECT_FALSE(has_queue_pair);
        if (shortages > 0 && shortages-- > 0) throw error{status::out_of_resource, "none left"};
        has_queue_pair = true;
        return {queue_pair, {.message_size = ++queue_pair.qp_num}};
    }
    void discard() noexcept override { has_queue_pair = false; }
    void probe() override {}
    void catch_up() noexcept override {}
    void set_alarm(std::optional<std::chrono::milliseconds> delay) override { alarm = delay; }
    [[nodiscard]] std::chrono::steady_clock::time_point now() const noexcept override {
        return std::chrono::steady_clock::time_point{time};
    }
    void connected(const connection_terms& theirs, const connection_outcome& /*unused*/) override {
        joined_to.push_back(theirs.message_size);
    }
    void could_not_accept(const cpc& /*unused*/, const std::string& /*unused*/) override {}
    void failed(const std::string& reason) noexcept override { failures.push_back(reason); }

    void ring() {
        time += std::exchange(alarm, std::nullopt).value_or(0ms);
        machine.alarm();
    }

    std::deque<wire>& wires;
    model_rank* peer = nullptr;
    local_port port;
    ibv_qp queue_pair{};
    bool has_queue_pair = false;
    unsigned shortages = 0;
    std::optional<std::chrono::milliseconds> alarm;
    std::chrono::milliseconds time{};
    std::vector<std::uint32_t> joined_to; ///< The peer's queue pairs.
    std::vector<std::string> failures;
    connection machine;
};

using action = std::function<void()>;

struct model {
    explicit model(std::size_t routes = 2, bool probes = false)
        : low{wires, 0, routes, probes}, high{wires, 1, routes, probes} {
        low.peer = &high;
        high.peer = &low;
    }

    /// What can happen next. Alarms ring when nothing else can happen, or `early_alarms` times.
    std::vector<action> choices() {
        std::vector<action> next;
        for (wire& each : wires) {
            for (auto& queue : each.pending) {
                if (queue.empty()) continue;
                next.emplace_back([&queue] {
                    const action first = std::move(queue.front());
                    queue.pop_front();
                    first();
                });
            }
        }
        for (std::size_t index = 0; index < yet_to_open.size(); ++index) {
            next.emplace_back([this, index] {
                yet_to_open[index]->machine.open();
                yet_to_open.erase(yet_to_open.begin() + static_cast<std::ptrdiff_t>(index));
            });
        }
        const bool early = !next.empty();
        for (model_rank* const each : {&low, &high}) {
            if (!each->alarm || (early && early_alarms == 0)) continue;
            next.emplace_back([this, each, early] {
                early_alarms -= early ? 1 : 0;
                each->ring();
            });
        }
        return next;
    }

    void settle() {
        for (auto next = choices(); !next.empty(); next = choices()) next.front()();
    }

    [[nodiscard]] bool is_connected_once() const {
        return low.failures.empty() && high.failures.empty() &&
               low.joined_to == std::vector{high.queue_pair.qp_num} &&
               high.joined_to == std::vector{low.queue_pair.qp_num};
    }

    std::deque<wire> wires;
    model_rank low;
    model_rank high;
    std::vector<model_rank*> yet_to_open{&low, &high};
    unsigned early_alarms = 0;
};

TEST(Connection, EveryOrderOfATwoWayConnectGivesOneConnection) {
    std::size_t orders = 0;
    for (std::vector<std::vector<std::size_t>> open{{}}; !open.empty();) {
        std::vector<std::size_t> order = std::move(open.back());
        open.pop_back();
        model run;
        for (const std::size_t choice : order) run.choices().at(choice)();
        for (auto next = run.choices(); !next.empty(); next = run.choices()) {
            for (std::size_t other = 1; other < next.size(); ++other) {
                open.emplace_back(order).push_back(other);
            }
            order.push_back(0);
            next.front()();
            ASSERT_LT(order.size(), 100);
        }
        ASSERT_TRUE(run.is_connected_once()) << PrintToString(order);
        ++orders;
    }
    EXPECT_GT(orders, 100);
}

TEST(Connection, DeadlinesAndShortagesAtAnyMomentNeverLeaveOneSideWaiting) {
    for (unsigned seed = 0; seed < 5000; ++seed) {
        std::minstd_rand random{seed + 1};
        model run;
        run.early_alarms = seed % 5;
        run.low.shortages = seed % 3;
        run.high.shortages = seed % 4;
        std::size_t steps = 0;
        for (auto next = run.choices(); !next.empty(); next = run.choices()) {
            next[random() % next.size()]();
            ASSERT_LT(++steps, 2000) << seed;
        }
        if (run.is_connected_once()) continue;
        ASSERT_NE(seed % 5, 0) << "failed without a deadline: " << seed;
        ASSERT_THAT(run.low.failures, SizeIs(1)) << seed;
        ASSERT_THAT(run.high.failures, SizeIs(1)) << seed;
    }
}

/// Brings the lower rank's machine into a phase.
void enter(model& run, phase wanted) {
    run.yet_to_open = {wanted == phase::accepting ? &run.high : &run.low};
    connection& machine = run.low.machine;
    if (wanted == phase::pausing) run.low.shortages = 1;
    if (wanted == phase::ended) machine.end();
    while (machine.state() != wanted) {
        machine.probed();
        if (machine.state() != wanted) run.choices().at(0)();
    }
}

TEST(Connection, EachEventInEachPhaseEndsWithAtMostOneReport) {
    const std::vector<std::function<void(connection&)>> events{
        [](connection& it) { it.open(); },
        [](connection& it) { it.alarm(); },
        [](connection& it) { it.probed(); },
        [](connection& it) { it.searching(); },
        [](connection& it) { it.sent(); },
        [](connection& it) { it.found_no_path("none"); },
        [](connection& it) { it.end(); },
        [](connection& it) { it.answered({}); },
        [](connection& it) { it.confirmed(); },
        [](connection& it) { it.broken("cut"); },
        [](connection& it) { it.refused(refusal::stranger); },
        [](connection& it) { it.refused(refusal::crossed); },
        [](connection& it) { it.refused(refusal::shortage); },
        [](connection& it) { it.refused(refusal::closing); },
        [](connection& it) { it.refused(refusal{200}); }};
    for (const phase start : {phase::idle, phase::calling, phase::probing, phase::pausing,
                              phase::accepting, phase::established, phase::ended}) {
        for (std::size_t pair = 0; pair < events.size() * events.size(); ++pair) {
            SCOPED_TRACE(PrintToString(std::pair{static_cast<int>(start), pair}));
            model run{2, true};
            enter(run, start);
            events[pair / events.size()](run.low.machine);
            events[pair % events.size()](run.low.machine);
            run.settle();
            EXPECT_LE(run.low.failures.size(), 1);
            EXPECT_LE(run.low.joined_to.size(), 1);
            EXPECT_THAT(run.low.machine.state(),
                        AnyOf(phase::idle, phase::established, phase::ended));
            EXPECT_EQ(run.low.has_queue_pair, run.low.machine.state() == phase::established);
        }
    }
}

TEST(Connection, ASilentPeerCostsOneDeadlineForEachRoute) {
    model run{3};
    std::chrono::milliseconds waited{};
    for (run.low.machine.open(); run.low.alarm; run.low.ring()) waited += *run.low.alarm;
    EXPECT_EQ(waited, 90s);
    EXPECT_THAT(run.low.failures, ElementsAre(ContainsRegex("(no answer within 30000 ms.*){3}")));
}

TEST(Connection, ALastingShortageIsRetriedWithJitterAndThenReported) {
    std::array<std::vector<std::chrono::milliseconds>, 2> pauses;
    for (auto& each : pauses) {
        model run;
        run.low.shortages = 1'000'000;
        for (run.low.machine.open(); run.low.alarm; run.low.ring()) each.push_back(*run.low.alarm);
        EXPECT_THAT(run.low.failures, ElementsAre(HasSubstr("none left")));
        EXPECT_THAT(each, SizeIs(AllOf(Gt(60), Lt(150))));
    }
    EXPECT_NE(pauses[0], pauses[1]);
}

TEST(Connection, TheHigherRanksWayIsTakenWhenTheLowerOnesFails) {
    model run{1};
    run.low.machine.open();
    run.wires.back().pending[1].clear(); // A firewall drops the request.
    run.yet_to_open = {&run.high};
    while (run.high.machine.state() != phase::pausing) run.choices().at(0)();
    run.low.ring();
    run.low.ring();
    run.high.ring();
    run.settle();
    EXPECT_TRUE(run.is_connected_once());
}

TEST(Connection, CrossingsUseUpNoRouteWhileThePeerMayStillBeCalling) {
    model run{3};
    model_rank& high = run.high;
    for (high.machine.open(); high.time < 90s; high.ring()) high.machine.refused(refusal::crossed);
    for (int silent = 0; silent < 3; ++silent) {
        ASSERT_EQ(high.alarm, 30s);
        high.ring();
        high.ring();
    }
    EXPECT_THAT(high.failures, ElementsAre(Not(HasSubstr("busy"))));
}

TEST(Connection, EndlessCrossingsEndInAnError) {
    model run{3};
    model_rank& high = run.high;
    for (high.machine.open(); high.failures.empty() && high.time < 1h; high.ring()) {
        high.machine.refused(refusal::crossed);
    }
    EXPECT_THAT(high.failures, ElementsAre(HasSubstr("busy")));
    EXPECT_LT(high.time, 125s);
}

TEST(Connection, AFailedSearchIsNotRepeatedButABreakIs) {
    model run;
    for (run.low.machine.open(); run.low.failures.empty(); run.low.ring()) {
        run.wires.size() == 1 ? run.low.machine.found_no_path("none")
                              : run.low.machine.broken("cut");
    }
    EXPECT_THAT(run.wires, SizeIs(1 + 3));
    EXPECT_THAT(run.low.failures, ElementsAre(ContainsRegex("none.*cut")));
}

TEST(Connection, TheTriesOfARouteShareItsDeadline) {
    model run;
    run.low.machine.open();
    run.low.time += 8s;
    run.low.machine.broken("cut");
    run.low.ring();
    EXPECT_EQ(run.low.alarm, 22s);
}

/// The lower rank, with three managers on each of its ports and of the peer's.
struct many_ports : model {
    explicit many_ports(std::size_t count) {
        const std::vector<port_card> cards(
            count, {{}, {{"a", {}, &low}, {"b", {}, &low}, {"c", {}, &low}}, &low.port});
        low.machine.set_routes(plan_routes(cards, cards, true, 30s), {});
        low.machine.open();
    }
};

TEST(Connection, AnyNumberOfSilentPortsCostsAtMostSixTimeouts) {
    for (const std::size_t count : {1U, 2U, 3U, 8U, 32U}) {
        many_ports run{count};
        while (run.low.alarm) run.low.ring();
        EXPECT_THAT(run.low.failures, SizeIs(1));
        EXPECT_LE(run.low.time, 180s) << count;
    }
}

TEST(Connection, AFirstLookDoesNotCountTheSearchForItsPath) {
    many_ports run{2};
    run.low.machine.searching();
    EXPECT_EQ(run.low.alarm, 30s);
    run.low.time += 9s;
    run.low.machine.sent();
    EXPECT_EQ(run.low.alarm, 7500ms);
}

TEST(Connection, OnlyAFullDeadlineCastsDoubtOnThePath) {
    many_ports run{2};
    run.low.machine.refused(refusal::crossed);
    while (run.low.alarm != 30s) run.low.ring();
    EXPECT_THAT(run.wires, Each(Field(&wire::expired, false)));
    run.low.ring();
    EXPECT_TRUE(run.wires.back().expired);
}

} // namespace
} // namespace moor
