#include <string>

#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include <moor/memory.hpp>

#include "framework/capi/boundary.hpp"

namespace moor::capi {
namespace {

setting parse_setting(const std::string& text) {
    const std::size_t equals = text.find('=');
    std::string name = boost::trim_copy(text.substr(0, equals));
    if (equals == std::string::npos || name.empty()) {
        throw error{status::bad_parameter,
                    fmt::format("moor_open takes parameters as \"name=value\", not \"{}\"", text)};
    }
    return {std::move(name), boost::trim_copy(text.substr(equals + 1))};
}

} // namespace
} // namespace moor::capi

int moor_open(const char* const* params, moor_context** out) {
    return moor::capi::create(out, [params] {
        moor::runtime_options options;
        for (const auto* next = params; next != nullptr && *next != nullptr; ++next) {
            options.settings.push_back(moor::capi::parse_setting(*next));
        }
        return std::make_unique<moor_context>(
            moor_context{std::make_shared<moor::context>(std::move(options))});
    });
}

void moor_close(moor_context* context) {
    const moor::cancellation_hold uncancelled;
    delete context;
}

void moor_invalidate(moor_context* /*context*/, const void* address, size_t length) {
    moor::invalidate(reinterpret_cast<std::uintptr_t>(address), length);
}
