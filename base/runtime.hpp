#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <moor/catalog.hpp>
#include <moor/component.hpp>
#include <moor/error.hpp>
#include <moor/help.hpp>
#include <moor/setting.hpp>

namespace moor {

/// What a library built on the runtime consists of.
struct blueprint {
    std::span<const framework_id> frameworks;
    void (*declare)(binder&); ///< The parameters that belong to no framework.
};

/// One try at making a component.
struct attempt {
    const framework_id& framework;
    const std::string& component;
    const resource_set& offered;
    std::optional<std::string> failure;
};

struct runtime_options {
    std::vector<setting> settings{}; ///< The program's own, each ranked by its source.
    help_sink sink{};
    /// Hears of every attempt, nested ones first, on the thread that selects.
    std::function<void(const attempt&)> observer{};
    bool own_settings_only = false; ///< Leaves out the environment and all files.
};

/// Lists what exists, with default values, however bad the settings are. Prints nothing.
MOOR_EXPORT catalog list_defaults(const blueprint& plan, const runtime_options& options);

/// Why a candidate was passed over.
struct rejection {
    std::string component;
    std::string reason;
};

/// One indented line for each rejection, each after a newline.
MOOR_EXPORT std::string explain(std::span<const rejection> rejections);

template <class Interface>
struct selection {
    std::vector<std::unique_ptr<Interface>> chosen; ///< In order of preference.
    std::vector<rejection> rejected;
};

/// Parameters, components and help messages. Safe from any thread.
class MOOR_EXPORT runtime {
public:
    /// Reads every source. Throws on a bad file or value, and warns of unknown names.
    runtime(const blueprint& plan, runtime_options options);
    runtime(const runtime&) = delete;
    runtime& operator=(const runtime&) = delete;
    ~runtime();

    /// The values of declared parameters, whose names follow `prefix` (such as "cpc_base_").
    template <class Params>
    [[nodiscard]] Params read(std::string_view prefix = {}) const {
        Params values;
        fill(prefix, [&](binder& bind) { values.bind(bind); });
        return values;
    }

    /// Makes the first candidate that does not decline, or only the one called `name`.
    /// Throws, with each candidate's reason, if none is left. A constructor may select in turn.
    template <class Interface>
    std::unique_ptr<Interface> select_first(const resource_set& offered,
                                            std::string_view name = {}) {
        return downcast<Interface>(make_first(Interface::framework, offered, name));
    }

    /// Makes every candidate that does not decline. If none is left, the caller reports it.
    template <class Interface>
    selection<Interface> select_all(const resource_set& offered) {
        auto [made, rejected] = make_all(Interface::framework, offered);
        selection<Interface> result{{}, std::move(rejected)};
        for (auto& one : made) result.chosen.push_back(downcast<Interface>(std::move(one)));
        return result;
    }

    /// Notes that a component failed while another took over. The user hears of it only if an
    /// include list names the component.
    void report_fallback(const framework_id& framework, const rejection& failed);

    /// Prints a line if FRAMEWORK_base_verbose is at least `level`.
    void trace(const framework_id& framework, verbosity level, std::string_view text) const;

    help_desk& help() noexcept;

    /// Every component and parameter. Loads all plug-ins.
    [[nodiscard]] catalog list() const;
    /// Every setting given, overruled and misspelt ones included, the lowest first.
    [[nodiscard]] const std::vector<setting>& settings() const noexcept;
    /// What the user's own parameter files hold: `param_files`, and the one in the home folder.
    [[nodiscard]] const file_settings& user_files() const noexcept;

private:
    template <class Interface>
    static std::unique_ptr<Interface> downcast(std::unique_ptr<component> made) {
        return std::unique_ptr<Interface>{static_cast<Interface*>(made.release())};
    }

    void fill(std::string_view prefix, const std::function<void(binder&)>& visit) const;
    std::unique_ptr<component> make_first(const framework_id& framework,
                                          const resource_set& offered, std::string_view name);
    selection<component> make_all(const framework_id& framework, const resource_set& offered);

    struct state;
    std::unique_ptr<state> state_;
};

} // namespace moor
