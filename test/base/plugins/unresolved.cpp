// Sound, but it needs a function that no library here has.
#include "test/base/widget.hpp"

extern "C" const char* absent_function();

namespace moor::test {
namespace {

struct unresolved final : widget {
    static constexpr int priority = 100;
    static constexpr std::string_view summary = "Cannot be loaded";

    unresolved(runtime& /*owner*/, const params& /*none*/, const resources& /*none*/) {}
    [[nodiscard]] std::string report() const override { return absent_function(); }
};

} // namespace

MOOR_COMPONENT(widget, high, unresolved);

} // namespace moor::test
