// moor plan: from a budget to settings.
#include "tools/plan.hpp"

#include <cstdlib>

#include <fmt/core.h>

#include <moor/context.hpp>

#include "tools/json.hpp"

namespace moor::tools {

int run(const plan_request& asked, runtime_options options) {
    const runtime checked{moor_blueprint(), std::move(options)};
    const plan_summary plan = plan_ipoib(asked);
    if (asked.json) {
        print_json(plan);
    } else {
        fmt::print("{}", plan.text);
    }
    return EXIT_SUCCESS;
}

} // namespace moor::tools
