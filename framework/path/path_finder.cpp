#include <utility>

#include <fmt/format.h>

#include <moor/path.hpp>
#include <moor/path_cache.hpp>

#include "framework/path/path_turn.hpp"

namespace moor {

struct path_finder::state {
    context& owner;
    strand& guard;
    path_source source;
    std::optional<path_cache> opened_cache{};
    std::unique_ptr<path_resolver> selected{};

    /// Null on Ethernet, where paths cost nothing.
    path_cache* cache() {
        if (source.link != link_layer::infiniband) return nullptr;
        if (opened_cache) {
            opened_cache->refresh();
        } else {
            opened_cache.emplace(owner, source);
        }
        return &*opened_cache;
    }

    path_resolver& resolver() {
        if (!selected) {
            selected = owner.select_first<path_resolver>(path_resources{source, guard, cache()});
        }
        return *selected;
    }

    /// Fits a result to the two ports, and says what a failure is about.
    [[nodiscard]] path_result finish(path_result result,
                                     const path_destination& destination) const {
        if (result.path) {
            result.path->mtu =
                smaller_mtu(result.path->mtu, smaller_mtu(source.mtu, destination.mtu));
            if (result.origin.empty()) result.origin = selected->name();
            owner.trace(path_resolver::framework, verbosity::trace,
                        fmt::format("the path from {}:{} to {} comes from {}", source.device,
                                    source.port, to_string(destination), result.origin));
        } else {
            result.failure = fmt::format("no path from {}:{} to {}: {}", source.device, source.port,
                                         to_string(destination), result.cause);
        }
        return result;
    }
};

path_finder::path_finder(context& owner, strand& guard, path_source source)
    : state_{new state{owner, guard, std::move(source)}} {}

path_finder::~path_finder() = default;

path_search path_finder::find(const path_destination& destination, path_handler on_done) {
    path_search search;
    try {
        if (destination.lid == 0 && !destination.has_gid()) {
            throw error{status::unreachable, "it has neither a LID nor a GID"};
        }
        if (const auto path = cached(destination)) {
            search.result = {.path = path, .origin = "cache"};
        } else {
            search = state_->resolver().resolve(
                destination,
                [self = state_.get(), destination, on_done = std::move(on_done)](
                    const path_result& result) { on_done(self->finish(result, destination)); });
        }
    } catch (const error& failure) {
        search.result = {.cause = failure.what()};
    }
    if (search.result) search.result = state_->finish(*search.result, destination);
    return search;
}

path_search path_finder::await_turn(const path_destination& destination, std::uint16_t pkey,
                                    path_handler on_done) {
    path_cache* const cache = state_->cache();
    if (cache == nullptr) return {.result = path_result{}};
    path_search search{
        .turn = std::make_shared<path_turn>(*cache, state_->guard, destination,
                                            partition(pkey) == partition(state_->source.pkey))};
    search.result = search.turn->look();
    if (!search.result) search.turn->wait(std::move(on_done));
    return search;
}

std::optional<path_record> path_finder::cached(const path_destination& destination) {
    const path_cache* cache = state_->cache();
    return cache != nullptr ? cache->find(destination) : std::nullopt;
}

void path_finder::remember(const path_record& path) {
    if (path_cache* cache = state_->cache()) cache->store(path);
}

void path_finder::forget(const path_destination& destination) {
    if (path_cache* cache = state_->cache()) cache->forget(destination);
}

void path_finder::port_changed(path_source now) {
    state_->source = std::move(now);
    if (path_cache* cache = state_->cache()) cache->drop_port();
}

} // namespace moor
