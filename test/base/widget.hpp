// A framework that exists only for these tests.
#pragma once

#include <string>

#include <moor/runtime.hpp>

#ifndef MOOR_API_widget
#define MOOR_API_widget "1"
#endif

namespace moor::test {

struct widget_params {
    int shared = 1;
    void bind(binder& bind) { bind("shared", shared, "A parameter of the framework"); }
};

class widget : public component {
public:
    static constexpr framework_id framework{"widget", MOOR_API_widget,
                                            declare_params<widget_params>};

    [[nodiscard]] virtual std::string report() const = 0;
};

struct paint {
    static constexpr resource_id id{"paint", 1};
    std::string colour;
};

struct varnish {
    static constexpr resource_id id{"varnish", 1};
    using general = paint;
    static varnish from(const paint& base) { return {"clear over " + base.colour}; }
    std::string finish;
};

} // namespace moor::test
