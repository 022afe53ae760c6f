#include <utility>

#include <moor/path.hpp>

#include "components/path/sa/scheduler.hpp"
#include "components/path/sa/umad_channel.hpp"

namespace moor::sa {
namespace {

const path_source& infiniband_only(const path_source& source) {
    if (source.link != link_layer::infiniband) {
        throw error{status::not_available, "Ethernet has no subnet administrator"};
    }
    return source;
}

class sa_resolver final : public path_resolver {
public:
    static constexpr int priority = 50;
    static constexpr std::string_view summary =
        "Asks the subnet administrator, once for the whole node";
    using params = query_params;

    sa_resolver(context& /*unused*/, const params& chosen, const resources& port)
        : channel_{infiniband_only(port.source)}, scheduler_{chosen, port, channel_} {}

    path_search resolve(const path_destination& destination, path_handler on_done) override {
        return scheduler_.start(destination, std::move(on_done));
    }

private:
    umad_channel channel_;
    scheduler scheduler_;
};

} // namespace
} // namespace moor::sa

MOOR_COMPONENT(path, sa, moor::sa::sa_resolver);
