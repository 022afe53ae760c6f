// What every part of the C API shares.
#pragma once

#include <exception>
#include <memory>
#include <new>
#include <string_view>

#include <moor/cancellation_hold.hpp>
#include <moor/context.hpp>
#include <moor/moor.h>

struct moor_context {
    std::shared_ptr<moor::context> shared;
};

namespace moor::capi {

/// Sets moor_last_error(), by default to the status in words, and returns the status.
int fail(status code, std::string_view text = {}) noexcept;

/// Throws unless the argument was given.
template <class T>
T& required(T* argument, const char* name) {
    if (argument == nullptr) throw error{status::bad_parameter, std::string{name} + " is NULL"};
    return *argument;
}

/// Hands what `make` returns to a C caller, or else NULL and the status of what it throws.
template <class T, class Make>
int create(T** out, Make make) noexcept {
    const cancellation_hold uncancelled;
    try {
        required(out, "out") = nullptr;
        *out = make().release();
        return MOOR_SUCCESS;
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

} // namespace moor::capi
