#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

namespace moor {

/// Objects under ids that a peer can quote back. An id is never 0, an old or invented one finds
/// nothing, objects stay in place, and a table that has stopped growing allocates nothing.
template <class T>
class slot_table {
public:
    using id = std::uint64_t;

    id insert(T value) {
        if (first_free_ == slots_.size()) slots_.push_back({.next_free = first_free_ + 1});
        const std::uint32_t index = first_free_;
        slot& chosen = slots_[index];
        first_free_ = chosen.next_free;
        chosen.value.emplace(std::move(value));
        if (++chosen.generation == 0) chosen.generation = 1;
        return id{chosen.generation} << 32U | index;
    }

    T* find(id wanted) noexcept {
        const auto index = static_cast<std::uint32_t>(wanted);
        if (index >= slots_.size()) return nullptr;
        slot& found = slots_[index];
        return found.value && found.generation == wanted >> 32U ? &*found.value : nullptr;
    }

    /// `present` must be in the table.
    void erase(id present) noexcept {
        const auto index = static_cast<std::uint32_t>(present);
        slots_[index].value.reset();
        slots_[index].next_free = std::exchange(first_free_, index);
    }

    /// `visit` may erase the object that it is given.
    template <class Visitor>
    void for_each(Visitor visit) {
        for (slot& each : slots_) {
            if (each.value) visit(*each.value);
        }
    }

private:
    struct slot {
        std::optional<T> value{};
        std::uint32_t generation = 0;
        std::uint32_t next_free = 0;
    };

    std::deque<slot> slots_;
    std::uint32_t first_free_ = 0;
};

} // namespace moor
