#pragma once

#include <cstddef>

namespace moor {

/// The number of regions at which an adapter refuses more, learned because none says truly.
/// Evicting beforehand spares a failed pin. The lesson fades, as the room may come back.
class learned_cap {
public:
    /// A pin was refused while the pool had this many regions, and evicting cured it.
    void note_refusal(std::size_t entries) noexcept {
        if (entries == entries_) misses_left_ = misses_remembered;
        entries_ = entries;
    }

    /// Call it once for each miss.
    bool is_reached(std::size_t entries) noexcept {
        if (misses_left_ == 0) return false;
        --misses_left_;
        return entries >= entries_ && entries != 0;
    }

private:
    static constexpr unsigned misses_remembered = 64;

    std::size_t entries_ = 0;
    unsigned misses_left_ = 0;
};

} // namespace moor
