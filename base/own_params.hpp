// The parameters that base itself declares.
#pragma once

#include <string>

#include <moor/component.hpp>
#include <moor/param.hpp>

namespace moor {

struct search_params {
    std::string component_path;
    std::string param_files;

    void bind(binder& bind) {
        bind("component_path", component_path,
             "Folders to search for plug-ins before the installed one, separated by colons",
             {.level = 3});
        bind("param_files", param_files,
             "Further parameter files, separated by commas; the leftmost wins", {.level = 2});
    }
};

/// Its prefix is the framework's name.
struct framework_params {
    name_list allowed;
    verbosity verbose = verbosity::error;

    void bind(binder& bind) {
        bind("", allowed,
             "The components to use: a,b allows these, in this order; ^a,b excludes them",
             {.level = 2});
        bind("_base_verbose", verbose, "From component (10) up, prints the reason for each choice",
             {.level = 3});
    }
};

struct component_params {
    int priority;

    void bind(binder& bind) {
        bind("priority", priority, "Higher ones are tried first, unless a list gives the order");
    }
};

/// What the names of a component's parameters start with.
inline std::string param_prefix(const framework_id& framework, std::string_view component) {
    return std::string{framework.name}.append("_").append(component).append("_");
}

} // namespace moor
