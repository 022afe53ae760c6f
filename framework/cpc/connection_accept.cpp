// The called side of a connection.
#include <algorithm>
#include <utility>

#include <moor/connection.hpp>

namespace moor {

using namespace std::chrono_literals;

void connection::requested(incoming_request incoming) noexcept {
    const connection_request& request = incoming.request;
    // Its new request can overtake the news that it has hung up.
    if (is_connected() && request.closures == closures_ + 1) broken("the peer has hung up");

    if (const std::optional<refusal> why = objection_to(request)) {
        turned_peer_away_ |= request.purpose == errand::connect;
        incoming.link->refuse(*why);
        if (*why == refusal::noted && request.purpose == errand::leave) fail({});
        return;
    }
    guarded([&] { take_request(std::move(incoming)); });
}

std::optional<refusal> connection::objection_to(const connection_request& request) const {
    if (phase_ == phase::ended) return request.closures == 0 ? refusal::unable : refusal::given_up;
    if (errand_ == errand::leave) return refusal::closing;
    if (is_connected() || request.closures != closures_ || request.serial <= peer_serial_) {
        return refusal::crossed;
    }
    if (request.purpose != errand::connect) return refusal::noted;
    if (is_calling() && errand_ == errand::connect && has_precedence_) return refusal::crossed;
    return std::nullopt;
}

/// The request takes over the seat of our own attempt, or its place among the waiting.
void connection::take_request(incoming_request incoming) {
    const bool had_queue_pair = link_ != nullptr;
    drop_attempt();
    enter(phase::waiting);
    if (had_queue_pair) host_.catch_up();
    if (std::exchange(errand_, errand::connect) != errand::connect) effort_ = {};
    peer_serial_ = incoming.request.serial;
    called_ = std::make_unique<incoming_request>(std::move(incoming));
    if (take_seat()) accept();
}

void connection::accept() {
    try {
        const connection_host::offer ours = host_.prepare(*called_->local);
        called_->link->accept(ours.queue_pair, ours.terms, *this);
    } catch (const std::exception& failure) {
        if (is_shortage(failure) && waits_for_another_seat()) return;
        called_->link->refuse(is_shortage(failure) ? refusal::shortage : refusal::unable);
        host_.could_not_accept(*called_->manager, failure.what());
        return resume();
    }
    link_ = std::move(called_->link);
    manager_ = called_->manager;
    theirs_ = called_->request.terms;
    called_.reset();
    enter(phase::accepting);
    host_.set_alarm(2 * timeout_); // The caller must be the one to give up first.
}

/// A caller that waits for a seat here is sent away long before its deadline, and calls again.
void connection::await_seat() {
    phase_ = phase::waiting;
    if (!called_) return host_.set_alarm(std::nullopt);
    const auto waited = std::chrono::floor<std::chrono::milliseconds>(host_.now() - phase_began_);
    host_.set_alarm(std::max(timeout_ / 30 - waited, 0ms));
}

void connection::send_caller_away() {
    if (!called_) return;
    std::exchange(called_, nullptr)->link->refuse(refusal::busy);
    if (!wanted_) resume();
}

void connection::confirmed() noexcept {
    if (phase_ == phase::accepting) guarded([&] { establish(); });
}

void connection::overtaken() noexcept {
    if (phase_ == phase::accepting) link_->overtaken();
    confirmed();
}

/// Goes back to what we were doing before the peer's attempt.
void connection::resume() {
    if (wanted_) {
        pause();
        return;
    }
    abandon();
    phase_ = phase::idle;
    host_.set_alarm(std::nullopt);
}

} // namespace moor
