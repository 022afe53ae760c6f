#include "framework/transfer/directory.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <moor/statistics.hpp>

namespace moor {
namespace {

/// Adds why a transport that one side has, or wanted, is absent from the other's `card`.
void explain_absences(const address_card& card, const address_card& other, std::uint32_t rank,
                      std::vector<rejection>& reasons) {
    const auto unexplained = [&](const std::string& transport) {
        return std::ranges::find(reasons, transport, &rejection::component) == reasons.end();
    };
    for (const rejection& declined : card.declined) {
        if (!unexplained(declined.component)) continue;
        reasons.push_back(
            {declined.component, fmt::format("on rank {}: {}", rank, declined.reason)});
    }
    for (const address_card::entry& offered : other.entries) {
        if (card.find(offered.transport) != nullptr || !unexplained(offered.transport)) continue;
        reasons.push_back({offered.transport,
                           fmt::format("not installed on rank {}, or left out by its transport "
                                       "parameter",
                                       rank)});
    }
}

} // namespace

directory::directory(context& owner, switchboard& board, const transport_resources& resources)
    : owner_{owner}, board_{board}, self_{resources.job.self}, card_{resources.admission, {}, {}} {
    auto [chosen, rejected] = owner.select_all<transport>(resources);
    transports_ = std::move(chosen);
    card_.declined = std::move(rejected);
    for (const auto& each : transports_) {
        card_.entries.push_back({each->name(), each->address()});
        polled_.push_back(each.get());
    }
}

directory::~directory() {
    for (const auto& [name, known] : peers_) {
        if (known.state.carried_data) note_use(known.carrier);
    }
}

peer* directory::find(process_name name) {
    if (const auto found = peers_.find(name); found != peers_.end()) return &found->second.state;
    if (name != self_) return nullptr;
    loopback_ = std::make_unique<loopback>(self_);
    polled_.push_back(loopback_.get());
    return &insert(loopback_->reach({}), nullptr);
}

peer& directory::add(process_name name, const address_card& theirs) {
    if (peer* const known = find(name)) return *known;

    std::vector<rejection> reasons;
    for (const address_card::entry& candidate : (self_ < name ? card_ : theirs).entries) {
        const auto* const own = card_.find(candidate.transport);
        const auto* const remote = theirs.find(candidate.transport);
        if (own == nullptr || remote == nullptr) continue;
        transport& carrier = *transports_[static_cast<std::size_t>(own - card_.entries.data())];
        try {
            peer& added =
                insert(carrier.reach({name, theirs.admission, remote->address}), &carrier);
            owner_.trace(transport::framework, verbosity::component,
                         fmt::format("rank {} reaches rank {} through {}{}", self_.rank, name.rank,
                                     carrier.name(), explain(reasons)));
            return added;
        } catch (const error& refusal) {
            reasons.push_back({candidate.transport, refusal.what()});
        }
    }
    explain_absences(card_, theirs, self_.rank, reasons);
    explain_absences(theirs, card_, name.rank, reasons);
    throw error{status::unreachable, "no transport is left:" + explain(reasons)};
}

rma_domain* directory::likeliest_domain() noexcept {
    for (const auto& [name, known] : peers_) {
        if (rma_domain* const domain = known.state.way().domain()) return domain;
    }
    return nullptr;
}

peer& directory::insert(channel& way, const transport* carrier) {
    if (board_.busy.capacity() <= peers_.size()) board_.busy.reserve(2 * peers_.size() + 1);
    return peers_.try_emplace(way.peer(), board_, way, carrier).first->second.state;
}

peer& directory::meet(channel& way, const transport* carrier) {
    peer& met = insert(way, carrier);
    way.user = &met;
    note_use(carrier);
    return met;
}

void directory::note_use(const transport* carrier) {
    if (carrier == nullptr || carrier == loopback_.get()) return;
    owner_.stats().note_use(transport::framework, carrier->name());
}

} // namespace moor
