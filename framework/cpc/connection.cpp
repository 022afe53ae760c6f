#include <algorithm>
#include <random>
#include <utility>

#include <fmt/format.h>

#include <moor/connection.hpp>

namespace moor {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr milliseconds shortest_pause = 4ms;
constexpr milliseconds longest_pause = 500ms;
/// After a crossing the peer's own request is on its way, and calling again is a last resort.
constexpr milliseconds pause_after_crossing = 200ms;
constexpr unsigned tries_per_route = 3;

/// Between half of `delay` and all of it, so that ranks that failed together do not retry together.
milliseconds with_jitter(milliseconds delay) {
    std::random_device entropy;
    return milliseconds{std::uniform_int_distribution{delay.count() / 2, delay.count()}(entropy)};
}

bool is_shortage(const std::exception& failure) noexcept {
    const auto* const ours = dynamic_cast<const error*>(&failure);
    return ours != nullptr && ours->code() == status::out_of_resource;
}

/// The longest that a rank can keep calling. The peer's routes mirror ours.
milliseconds longest_fallback(std::span<const route> routes, milliseconds timeout) noexcept {
    milliseconds end{};
    for (const route& way : routes) {
        const milliseconds search = way.is_first_look ? way.deadline + timeout : 0ms;
        end = std::max(end, std::min(end, way.latest_start) + search + way.deadline);
    }
    return end + timeout; // It may also wait for resources.
}

} // namespace

connection::connection(connection_host& host, process_name self, process_name peer,
                       milliseconds timeout) noexcept
    : host_{host}, self_{self}, has_precedence_{self < peer}, timeout_{timeout} {}

void connection::set_routes(std::vector<route> routes, const token& admission) noexcept {
    routes_ = std::move(routes);
    admission_ = admission;
}

template <class Step>
void connection::guarded(Step step) noexcept {
    try {
        try {
            step();
        } catch (const std::exception& failure) {
            fail(failure.what());
        }
    } catch (const std::bad_alloc&) {
        fail("out of memory"); // Short enough to need none.
    }
}

void connection::open() noexcept {
    wanted_ = true;
    if (phase_ == phase::idle) guarded([&] { call(); });
}

void connection::call() {
    while (route_ < routes_.size() && spent_on_routes_ >= routes_[route_].latest_start) ++route_;
    if (route_ == routes_.size()) {
        if (!std::exchange(turned_peer_away_, false)) {
            return fail("no connection manager could connect:" + explain(failures_));
        }
        phase_ = phase::pausing;
        return host_.set_alarm(4 * longest_pause);
    }
    const route& way = routes_[route_];
    called_at_ = host_.now();
    try {
        const connection_host::offer ours = host_.prepare(*way.local);
        link_ = way.manager->connect(way.remote, way.listener,
                                     {admission_, self_, ++serial_, ours.terms}, ours.queue_pair,
                                     *this);
    } catch (const std::exception& failure) {
        return is_shortage(failure) ? wait_for_resources(failure.what()) : move_on(failure.what());
    }
    manager_ = way.manager;
    phase_ = phase::calling;
    host_.set_alarm(way.deadline - this_route_.spent);
}

void connection::searching() noexcept {
    if (phase_ != phase::calling || !routes_[route_].is_first_look) return;
    guarded([&] { host_.set_alarm(timeout_); });
}

void connection::sent() noexcept {
    if (phase_ != phase::calling || !routes_[route_].is_first_look) return;
    guarded([&] { host_.set_alarm(routes_[route_].deadline - this_route_.spent); });
}

void connection::found_no_path(const std::string& reason) noexcept {
    if (phase_ == phase::calling) guarded([&] { move_on(reason); });
}

void connection::answered(connection_terms theirs) noexcept {
    if (phase_ != phase::calling) return;
    theirs_ = theirs;
    phase_ = phase::probing;
    guarded([&] { routes_[route_].needs_probe ? host_.probe() : confirm(); });
}

void connection::probed() noexcept {
    if (phase_ == phase::probing) guarded([&] { confirm(); });
}

void connection::confirm() {
    try {
        link_->confirm();
    } catch (const error& failure) {
        return retry_or_move_on(failure.what());
    }
    establish();
}

void connection::confirmed() noexcept {
    if (phase_ == phase::accepting) guarded([&] { establish(); });
}

void connection::establish() {
    const bool we_called = std::exchange(phase_, phase::established) != phase::accepting;
    host_.set_alarm(std::nullopt);
    std::vector<rejection> passed_over = std::exchange(failures_, {});
    std::erase_if(passed_over,
                  [&](const rejection& each) { return each.component == manager_->name(); });
    host_.connected(theirs_, {*manager_, link_->remote(), we_called, passed_over});
}

void connection::refused(refusal why) noexcept {
    if (phase_ != phase::calling) return;
    guarded([&] {
        switch (why) {
        case refusal::closing:
            return fail({});
        case refusal::crossed:
            return wait_for_peer();
        case refusal::shortage:
            return wait_for_resources("the peer lacks the resources for another queue pair");
        case refusal::stranger:
            return move_on("the listener there rejects the peer's token");
        case refusal::unable:
            break;
        }
        move_on("the peer cannot accept; cpc_base_verbose=10 makes it say why");
    });
}

void connection::broken(const std::string& reason) noexcept {
    // What the peer sent before it left may confirm the connection, or say goodbye.
    if (phase_ == phase::accepting || phase_ == phase::established) host_.catch_up();
    guarded([&] {
        if (phase_ == phase::established) return fail(reason);
        if (phase_ == phase::accepting) return resume();
        if (phase_ == phase::calling || phase_ == phase::probing) {
            retry_or_move_on(reason);
        }
    });
}

void connection::alarm() noexcept {
    if (phase_ == phase::accepting) host_.catch_up();
    guarded([&] {
        if (phase_ == phase::pausing) return call();
        if (phase_ == phase::accepting) return resume();
        if (phase_ == phase::calling && !routes_[route_].is_first_look) link_->expire();
        if (phase_ == phase::calling || phase_ == phase::probing) {
            move_on(fmt::format("{} within {} ms (see cpc_base_timeout)",
                                phase_ == phase::calling ? "no answer" : "no packet got through",
                                routes_[route_].deadline.count()));
        }
    });
}

void connection::requested(incoming_request incoming) noexcept {
    if (const std::optional<refusal> why = objection_to(incoming.request)) {
        turned_peer_away_ = true;
        return incoming.link->refuse(*why);
    }
    guarded([&] { accept(incoming); });
}

std::optional<refusal> connection::objection_to(const connection_request& request) const {
    if (phase_ == phase::ended) return refusal::unable;
    const bool in_flight = phase_ == phase::calling || phase_ == phase::probing;
    if (phase_ == phase::established || request.serial <= peer_serial_ ||
        (in_flight && has_precedence_)) {
        return refusal::crossed;
    }
    return std::nullopt;
}

void connection::accept(incoming_request& incoming) {
    abandon();
    peer_serial_ = incoming.request.serial;
    try {
        const connection_host::offer ours = host_.prepare(*incoming.local);
        incoming.link->accept(ours.queue_pair, ours.terms, *this);
    } catch (const std::exception& failure) {
        incoming.link->refuse(is_shortage(failure) ? refusal::shortage : refusal::unable);
        incoming.link.reset();
        host_.could_not_accept(*incoming.manager, failure.what());
        return resume();
    }
    link_ = std::move(incoming.link);
    manager_ = incoming.manager;
    theirs_ = incoming.request.terms;
    phase_ = phase::accepting;
    host_.set_alarm(2 * timeout_); // The caller must be the one to give up first.
}

/// Goes back to what we were doing before the peer's attempt.
void connection::resume() {
    if (wanted_) {
        pause(shortest_pause);
        return;
    }
    abandon();
    phase_ = phase::idle;
    host_.set_alarm(std::nullopt);
}

/// A crossing shows that the route works, so it is kept for as long as the peer may be calling.
void connection::wait_for_peer() {
    if (spent_on_peer_ >= longest_fallback(routes_, timeout_)) {
        return move_on("the peer is busy with another attempt");
    }
    spent_on_peer_ += attempt_time() + pause(pause_after_crossing);
}

void connection::wait_for_resources(const std::string& reason) {
    if (spent_on_shortage_ >= timeout_) return move_on(reason);
    spent_on_shortage_ += attempt_time() + pause(shortest_pause);
}

/// Another try gets what is left of the route's time, if that is at least half.
void connection::retry_or_move_on(const std::string& reason) {
    const milliseconds spent = this_route_.spent + attempt_time();
    if (++this_route_.breaks == tries_per_route || 2 * spent > routes_[route_].deadline) {
        return move_on(reason);
    }
    this_route_.spent = spent;
    pause(shortest_pause);
}

void connection::move_on(const std::string& reason) {
    const route& way = routes_[route_++];
    spent_on_routes_ += std::exchange(this_route_, {}).spent + attempt_time();
    failures_.push_back({way.manager->name(), fmt::format("{} to {}: {}", way.local->address.name(),
                                                          way.remote.name(), reason)});
    abandon();
    phase_ = phase::pausing;
    host_.set_alarm(0ms);
}

/// Each pause is about as long as all before it on this route.
milliseconds connection::pause(milliseconds at_least) {
    abandon();
    const milliseconds delay = with_jitter(std::clamp(this_route_.paused, at_least, longest_pause));
    this_route_.paused += delay;
    phase_ = phase::pausing;
    host_.set_alarm(delay);
    return delay;
}

milliseconds connection::attempt_time() const noexcept {
    return std::chrono::floor<milliseconds>(host_.now() - called_at_);
}

void connection::abandon() noexcept {
    link_.reset();
    host_.discard();
}

void connection::end() noexcept {
    phase_ = phase::ended; // In which an alarm that is still set does nothing.
    abandon();
}

void connection::fail(const std::string& reason) noexcept {
    if (phase_ == phase::ended) return;
    end();
    host_.failed(reason);
}

} // namespace moor
