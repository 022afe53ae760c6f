// The rules that `moor check-component` holds a component to. Each is checked in a child process,
// so that a crash or a hang is one more way of breaking it.
#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include <moor/context.hpp>

namespace moor::tools::conformance {

/// Thrown by a check that has nothing to work with here.
struct cannot_run : std::runtime_error {
    using runtime_error::runtime_error;
};

/// Reports that the present rule is broken, from any thread. Nothing is unwound, since a component
/// that has gone wrong could hide the finding behind a crash.
[[noreturn]] void fail(std::string_view finding) noexcept;

inline void require(bool holds, std::string_view otherwise) noexcept {
    if (!holds) fail(otherwise);
}

/// The component under test.
struct subject {
    std::string framework;
    std::string name;
    runtime_options options;
    std::chrono::milliseconds patience;

    /// The same, with one parameter changed.
    [[nodiscard]] subject with(const std::string& parameter, const std::string& value) const;

    /// Calls `done` until it returns true, and fails if that takes too long.
    void await(const std::function<bool()>& done, std::string_view otherwise) const;

    /// Throws cannot_run if the component declines.
    template <class Interface>
    std::unique_ptr<Interface> make(context& owner, const resource_set& offered) const {
        try {
            return owner.select_first<Interface>(offered, name);
        } catch (const error& failure) {
            if (failure.code() == status::bad_parameter) throw;
            throw cannot_run{failure.what()};
        }
    }
};

struct rule {
    std::string_view name;
    std::string_view text;
    void (*check)(const subject&);
};

/// A framework's own rules. The first is plain use, which the common rules repeat. Throws if this
/// build has no such framework.
std::span<const rule> rules_of(const std::string& framework);

std::span<const rule> cpc_rules();
std::span<const rule> memory_rules();
std::span<const rule> mpool_rules();
std::span<const rule> path_rules();
std::span<const rule> rte_rules();
std::span<const rule> transport_rules();

/// Whether it can stand in a symbol, a file's name and an environment variable.
constexpr bool is_valid_name(std::string_view name) noexcept {
    return !name.empty() && name.front() >= 'a' &&
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
               std::string_view::npos;
}

enum class verdict : std::uint8_t { passed, failed, skipped };

constexpr std::string_view name_of(verdict outcome) noexcept {
    if (outcome == verdict::passed) return "passed";
    return outcome == verdict::failed ? "failed" : "skipped";
}

struct ruling {
    const rule* on = nullptr;
    verdict outcome = verdict::failed;
    std::string reason{}; ///< Unless it passed.
};

/// Checks the rules in turn, and tells `on_ruling` of each as soon as it is known.
void judge(const subject& tested, std::span<const rule> rules,
           const std::function<void(const ruling&)>& on_ruling);

} // namespace moor::tools::conformance
