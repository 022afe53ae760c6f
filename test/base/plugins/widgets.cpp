// Sound components. The tests copy this one library under each component's name.
#include "test/base/widget.hpp"

namespace moor::test {
namespace {

template <int Priority>
struct plain final : widget {
    static constexpr int priority = Priority;
    static constexpr std::string_view summary = "Declines when told to";

    struct params {
        std::string excuse;
        bool misconfigured = false;
        byte_size size{1_KiB};

        void bind(binder& bind) {
            bind("excuse", excuse, "The reason to decline with");
            bind("misconfigured", misconfigured, "Blames the user");
            bind("size", size, "What it reports", {.level = 4});
        }
    };

    plain(runtime& /*owner*/, const params& given, const resources& /*none*/) : size{given.size} {
        if (given.misconfigured) throw error{status::bad_parameter, "contradictory settings"};
        if (!given.excuse.empty()) throw std::runtime_error{given.excuse};
    }
    [[nodiscard]] std::string report() const override { return std::to_string(size.bytes); }

    byte_size size;
};

template <class Coat, std::string Coat::*Field>
struct coated final : widget {
    static constexpr int priority = 50;
    static constexpr std::string_view summary = "Needs its own resources";
    using resources = Coat;

    coated(runtime& /*owner*/, const params& /*none*/, const Coat& given) : coat{given.*Field} {}
    [[nodiscard]] std::string report() const override { return coat; }

    std::string coat;
};
using painted = coated<paint, &paint::colour>;
using varnished = coated<varnish, &varnish::finish>;

struct wrapper final : widget {
    static constexpr int priority = 90;
    static constexpr std::string_view summary = "Selects while it is being selected";

    wrapper(runtime& owner, const params& /*none*/, const resources& /*none*/)
        : inner{owner.select_first<widget>({}, "low")} {}
    [[nodiscard]] std::string report() const override { return "around " + inner->name(); }

    std::unique_ptr<widget> inner;
};

} // namespace

MOOR_COMPONENT(widget, high, plain<30>);
MOOR_COMPONENT(widget, middle, plain<20>);
MOOR_COMPONENT(widget, middle_twin, plain<20>);
MOOR_COMPONENT(widget, low, plain<10>);
MOOR_COMPONENT(widget, painted, painted);
MOOR_COMPONENT(widget, varnished, varnished);
MOOR_COMPONENT(widget, wrapper, wrapper);

} // namespace moor::test
