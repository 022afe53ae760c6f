#include "framework/path/path_turn.hpp"

#include <algorithm>
#include <utility>

namespace moor {
namespace {

constexpr std::chrono::microseconds longest_pause = std::chrono::milliseconds{50};

} // namespace

path_turn::path_turn(path_cache& cache, strand& guard, const path_destination& destination,
                     bool may_use_cache)
    : cache_{cache}, guard_{guard}, destination_{destination}, may_use_cache_{may_use_cache} {}

path_turn::~path_turn() {
    release();
}

std::optional<path_result> path_turn::look() {
    if (!cached()) held_ = rules_.take(lane(), path_cache::clock::now());
    // With the lane it looks once more: the last holder may just have stored this path.
    if (const auto path = cached()) {
        release();
        return path_result{.path = path, .origin = "cache"};
    }
    return held_ ? std::optional{path_result{}} : std::nullopt;
}

void path_turn::wait(path_handler on_done) {
    pause_ = std::min(2 * pause_, longest_pause);
    timer_ = guard_.after(pause_, [this, on_done = std::move(on_done)] {
        const std::optional<path_result> result = look();
        result ? on_done(*result) : wait(on_done);
    });
}

path_cache::lane& path_turn::lane() const {
    return cache_.lane_at(cache_.lane_number(destination_, default_lanes));
}

std::optional<path_record> path_turn::cached() const {
    return may_use_cache_ ? cache_.find(destination_) : std::nullopt;
}

void path_turn::release() {
    if (held_) rules_.release(lane(), *held_, path_cache::clock::now());
    held_.reset();
}

} // namespace moor
