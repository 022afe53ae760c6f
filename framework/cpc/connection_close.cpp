// How a connection closes so that it can open again, and what it does while closed.
//
// Each side sends its messages, then a notice that they were the last, and acknowledges the
// other's. A side counts the connection as closed only once it has the peer's notice, and thus all
// that came before it. Any other end is a failure, so no message is lost in silence.
#include <algorithm>
#include <utility>

#include <moor/connection.hpp>

namespace moor {
namespace {

using namespace std::chrono_literals;

/// How long a connection stays open for a sender that asked for it, and has yet to send.
constexpr auto wait_for_turn = 100ms;
/// After this, a peer that has our notice is not waited for to hang up.
constexpr auto wait_for_hang_up = 100ms;

} // namespace

void connection::close() noexcept {
    if (phase_ != phase::established) return;
    closing_.is_asked = true;
    if (seats_ != nullptr) seats_->review_soon();
    carry_on_closing();
}

void connection::heard(close_notice notice) noexcept {
    if (!is_connected()) return;
    closing_.is_asked = true;
    closing_.theirs.is_last |= notice.is_last;
    closing_.theirs.has_yours |= notice.has_yours;
    if (seats_ != nullptr) seats_->review_soon();
}

void connection::carry_on_closing() noexcept {
    if (!is_closing()) return;
    if (phase_ == phase::established) {
        if (wanted_ && host_.now() - phase_began_ < wait_for_turn) return;
        wanted_ = false;
        enter(phase::closing);
    }
    auto& [is_asked, ours, theirs, probed_at] = closing_;
    if (awaits_silent_peer() && host_.now() - std::max(phase_began_, probed_at) > timeout_ / 10) {
        // The peer is stopped or its node is dead; only a packet tells which.
        probed_at = host_.now();
        return guarded([&] { host_.probe(); });
    }
    if (ours.is_last && theirs.is_last) {
        if (theirs.has_yours) return rest(true);
        if (host_.now() - phase_began_ > wait_for_hang_up && host_.has_delivered_all()) {
            return rest(false);
        }
    }
    const close_notice due{!ours.is_last, theirs.is_last && !ours.has_yours};
    if ((due.is_last || due.has_yours) && host_.send_notice(due)) ours = {true, theirs.is_last};
}

bool connection::awaits_silent_peer() const noexcept {
    return phase_ == phase::closing && closing_.ours.is_last && !closing_.theirs.is_last &&
           host_.now() - phase_began_ > wait_for_hang_up;
}

/// `peer_is_done` if it will not even send an acknowledgement.
void connection::rest(bool peer_is_done) noexcept {
    if (peer_is_done) phase_ = phase::idle;
    abandon();
    phase_ = phase::idle;
    closing_ = {};
    ++closures_;
    host_.closed();
    if (wanted_) begin(errand::connect);
}

void connection::check_on_peer() noexcept {
    if (is_closed()) begin(errand::check);
}

void connection::leave() noexcept {
    if (phase_ == phase::ended || errand_ == errand::leave) return;
    const bool between_attempts =
        phase_ == phase::idle || phase_ == phase::waiting || phase_ == phase::pausing;
    if (!between_attempts && errand_ != errand::check) return;
    if (called_) called_->link->refuse(refusal::closing);
    if (closures_ == 0) return end();
    abandon();
    begin(errand::leave);
}

/// Ends a call that was not meant to connect.
void connection::end_errand() noexcept {
    if (errand_ == errand::leave) return end();
    abandon();
    phase_ = phase::idle; // In which an alarm that is still set does nothing.
    errand_ = errand::connect;
    if (wanted_) begin(errand::connect);
}

/// The peer was there once. Unless its listeners are gone, the fault may lie with a link that is
/// down for a moment, which an open connection would have outlived.
bool connection::waits_out_outage() {
    if (closures_ == 0 || effort_.found_nobody) return false;
    effort_.in_earlier_rounds += std::exchange(effort_.on_routes, {});
    if (effort_.in_earlier_rounds >= timeout_) return false;
    effort_.route = 0;
    effort_.failures.clear();
    effort_.in_earlier_rounds += pause(timeout_ / 100);
    return true;
}

} // namespace moor
