#include <array>
#include <string>

#include "framework/capi/boundary.hpp"

namespace moor::capi {
namespace {

struct status_words {
    const char* name;
    const char* text;
};

template <status InCpp, moor_status InC>
constexpr status_words words(const char* name, const char* text) {
    static_assert(static_cast<int>(InCpp) == InC);
    return {name, text};
}

constexpr std::array statuses{
    words<status::success, MOOR_SUCCESS>("MOOR_SUCCESS", "success"),
    words<status::failure, MOOR_FAILURE>("MOOR_FAILURE", "the operation failed"),
    words<status::bad_parameter, MOOR_BAD_PARAMETER>("MOOR_BAD_PARAMETER",
                                                     "an argument or a parameter is not valid"),
    words<status::out_of_resource, MOOR_OUT_OF_RESOURCE>(
        "MOOR_OUT_OF_RESOURCE", "a limit was reached, and nothing more can be evicted"),
    words<status::not_available, MOOR_NOT_AVAILABLE>("MOOR_NOT_AVAILABLE",
                                                     "no component can do this here"),
    words<status::bad_address, MOOR_BAD_ADDRESS>("MOOR_BAD_ADDRESS",
                                                 "the memory is absent, or forbids that access"),
    words<status::unreachable, MOOR_UNREACHABLE>("MOOR_UNREACHABLE",
                                                 "the peer cannot be reached, or is gone"),
};

status_words words_for(int code) noexcept {
    const auto index = static_cast<std::size_t>(code);
    return index < statuses.size() ? statuses[index] : status_words{"unknown", "unknown status"};
}

constinit thread_local const char* last_error = "";
constinit thread_local bool thread_is_exiting = false;

/// Calls may still fail in the destructors that run after this one.
struct error_storage {
    ~error_storage() {
        thread_is_exiting = true;
        last_error = "";
    }
    std::string text;
};

} // namespace

int fail(status code, std::string_view text) noexcept {
    last_error = words_for(static_cast<int>(code)).text;
    if (!text.empty() && !thread_is_exiting) {
        try {
            thread_local error_storage storage;
            last_error = storage.text.assign(text).c_str();
        } catch (const std::bad_alloc&) { // The status's own text stands in.
        }
    }
    return static_cast<int>(code);
}

int fail_with_exception() noexcept {
    try {
        throw;
    } catch (const error& failure) {
        return fail(failure.code(), failure.what());
    } catch (const std::bad_alloc&) {
        return fail(status::out_of_resource, "out of memory");
    } catch (const std::exception& failure) {
        return fail(status::failure, failure.what());
    } catch (...) {
        return fail(status::failure, "a component threw an unknown exception");
    }
}

void refuse_null(const char* name) {
    throw error{status::bad_parameter, std::string{name} + " is NULL"};
}

} // namespace moor::capi

const char* moor_status_name(int status) {
    return moor::capi::words_for(status).name;
}

const char* moor_status_text(int status) {
    return moor::capi::words_for(status).text;
}

const char* moor_last_error() {
    return moor::capi::last_error;
}
