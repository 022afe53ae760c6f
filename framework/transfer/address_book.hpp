#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include <moor/messenger.hpp>

namespace moor {

/// All that is kept of a rank until something is sent to it or comes from it.
class contact final : public endpoint {
public:
    explicit contact(process_name name) noexcept : endpoint{name} {}

    using endpoint::clear_way_;
    peer* state = nullptr;
};

/// A job may name a million ranks and talk to six, so this has no node for each.
class address_book {
public:
    [[nodiscard]] contact* find(process_name name) const noexcept {
        const auto place = place_of(name);
        return place != by_name_.end() && (*place)->name() == name ? *place : nullptr;
    }

    contact& find_or_add(process_name name) {
        if (contact* const known = find(name)) return *known;
        return **by_name_.insert(place_of(name), &contacts_.emplace_back(name));
    }

private:
    [[nodiscard]] std::vector<contact*>::const_iterator place_of(process_name name) const noexcept {
        return std::ranges::lower_bound(by_name_, name, {}, &contact::name);
    }

    std::deque<contact> contacts_;
    std::vector<contact*> by_name_;
};

} // namespace moor
