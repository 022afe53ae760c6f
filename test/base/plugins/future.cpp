// Built for a later interface. If any of its code runs, the test dies.
#include <cstdlib>

#define MOOR_API_widget "2"
#include "test/base/widget.hpp"

namespace moor::test {
namespace {

[[gnu::constructor]] void on_load() {
    std::abort();
}

struct future final : widget {
    static constexpr int priority = 100;
    static constexpr std::string_view summary = "From a later version";

    future(runtime& /*owner*/, const params& /*none*/, const resources& /*none*/) {}
    [[nodiscard]] std::string report() const override { return {}; }
};

} // namespace

MOOR_COMPONENT(widget, high, future);

} // namespace moor::test
