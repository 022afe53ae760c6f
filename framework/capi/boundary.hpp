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

/// The same, for the exception that is being handled.
int fail_with_exception() noexcept;

[[noreturn]] void refuse_null(const char* name);

/// Throws unless the argument was given.
template <class T>
T& required(T* argument, const char* name) {
    if (argument == nullptr) refuse_null(name);
    return *argument;
}

/// Gives a C caller the status of what `call` throws, or success.
template <class Call>
int guarded(Call call) noexcept {
    try {
        call();
        return MOOR_SUCCESS;
    } catch (...) {
        return fail_with_exception();
    }
}

/// Hands what `make` returns to a C caller, or else NULL and the status of what it throws.
template <class T, class Make>
int create(T** out, Make make) noexcept {
    const cancellation_hold uncancelled;
    return guarded([&] {
        required(out, "out") = nullptr;
        *out = make().release();
    });
}

} // namespace moor::capi
