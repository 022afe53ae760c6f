// The path framework: finds path records. Callers need only path_finder, one for each port:
//
//     search_ = finder.find(peer, [this](const moor::path_result& result) { go_on(result); });
//     if (search_.result) go_on(*search_.result);
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <moor/context.hpp>
#include <moor/path_record.hpp>
#include <moor/service.hpp>

#define MOOR_API_path "1"

namespace moor {

class path_cache;
class path_turn;

struct path_result {
    std::optional<path_record> path{};
    std::string origin{};  ///< With a path: "cache", or the component that found it.
    std::string cause{};   ///< Without one: why not, and the way out.
    std::string failure{}; ///< The cause as a whole message, which names both ends.
};

using path_handler = std::function<void(const path_result&)>;

/// A search that ended at once, or one that goes on for as long as this is kept. Destroy it with
/// the strand locked; its own handler may. Without a turn, it may outlive its finder.
struct path_search {
    /// Set if the search ended at once, and then the handler never runs.
    std::optional<path_result> result{};
    /// Otherwise the handler, of which the resolver keeps only a weak pointer.
    std::shared_ptr<path_handler> waiting{};
    /// Only from path_finder::await_turn.
    std::shared_ptr<path_turn> turn{};
};

/// The framework's parameters, path_base_*.
struct MOOR_EXPORT path_params {
    std::chrono::milliseconds cache_lifetime = std::chrono::hours{1};

    void bind(binder& bind);
};

/// What every path component is offered. All of it outlives the component.
struct path_resources {
    static constexpr resource_id id{"path_resources", 1};
    const path_source& source; ///< Its addresses change when the port's do.
    strand& guard;
    path_cache* cache; ///< Null on Ethernet.
};

/// Finds the paths that start at one port and are not in the cache.
class MOOR_EXPORT path_resolver : public context_component {
public:
    static constexpr framework_id framework{"path", MOOR_API_path, declare_params<path_params>};
    using resources = path_resources;

    /// As path_finder::find, but it may throw. The finder fills in `failure`, and an empty
    /// `origin`.
    virtual path_search resolve(const path_destination& destination, path_handler on_done) = 0;
};

/// The paths from one port: out of the node's cache, or else from the first component that can
/// work there. Call and destroy it with the strand locked. No call blocks, and nothing is opened
/// until it is needed; on Ethernet, no file or device ever is.
class MOOR_EXPORT path_finder {
public:
    path_finder(context& owner, strand& guard, path_source source);
    path_finder(const path_finder&) = delete;
    path_finder& operator=(const path_finder&) = delete;
    ~path_finder();

    /// Either the result is there at once, or `on_done` runs once, later, under the strand and
    /// within the component's deadline. Failures are results too. The handler may call the finder,
    /// but not destroy it.
    [[nodiscard]] path_search find(const path_destination& destination, path_handler on_done);

    /// For those who ask the kernel instead. As find(), with no deadline; but a result without a
    /// path means that the caller may now ask, and should keep the search until it has called
    /// remember(). The cache is only for the source's partition, and `pkey` may be of another.
    [[nodiscard]] path_search await_turn(const path_destination& destination, std::uint16_t pkey,
                                         path_handler on_done);
    [[nodiscard]] std::optional<path_record> cached(const path_destination& destination);
    void remember(const path_record& path);

    /// Drops a path over which connecting failed, so that the next search asks afresh.
    void forget(const path_destination& destination);

    /// Drops this port's paths for the whole node. Call it, with the port as it now is, on the
    /// events PORT_ACTIVE, LID_CHANGE, GID_CHANGE, PKEY_CHANGE, SM_CHANGE and CLIENT_REREGISTER.
    void port_changed(path_source now);

private:
    struct state;
    std::unique_ptr<state> state_;
};

} // namespace moor
