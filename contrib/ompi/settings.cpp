#include "contrib/ompi/settings.hpp"

#include <algorithm>
#include <deque>
#include <string>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <unistd.h>

#include <moor/context.hpp>
#include <moor/handover.hpp>
#include <moor/param_file.hpp>

#include "contrib/ompi/launcher_help.hpp"

namespace moor::ompi {
namespace {

/// The files that one of Open MPI's own parameters lists, the leftmost last.
std::vector<std::string> files_in(const char* parameter) {
    char** list = nullptr;
    const int index = mca_base_var_find("opal", "mca", "base", parameter);
    if (index < 0 || mca_base_var_get_value(index, &list, nullptr, nullptr) != OPAL_SUCCESS ||
        list == nullptr || *list == nullptr) {
        return {};
    }
    std::vector<std::string> files;
    boost::split(files, std::string_view{*list}, boost::is_any_of(",:"));
    std::reverse(files.begin(), files.end());
    return files;
}

source_kind rank_of(const std::string& file) {
    if (file.ends_with("/.openmpi/mca-params.conf")) return source_kind::user_file;
    if (file.ends_with("/openmpi-mca-params.conf")) return source_kind::system_file;
    return source_kind::param_file;
}

/// Open MPI would not tell of misspelt names, and leaves quotes, comments and carriage returns in
/// values, so moor reads the files for itself.
std::vector<setting> open_mpi_file_settings() {
    std::vector<setting> settings;
    const auto read = [&](const std::string& file, source_kind kind) {
        if (::access(file.c_str(), R_OK) != 0) return;
        const std::vector<setting> more = read_param_file(file, kind, open_mpi_prefix);
        settings.insert(settings.end(), more.begin(), more.end());
    };
    for (const std::string& file : files_in("param_files")) read(file, rank_of(file));
    for (const std::string& file : files_in("envar_file_prefix")) {
        read(file, source_kind::param_file);
    }
    for (const std::string& file : files_in("override_param_file")) {
        read(file, source_kind::override_file);
    }
    return settings;
}

catalog known_parameters() {
    runtime_options options;
    try {
        options = job_options();
    } catch (const error&) {
        // A job reports it. Here the settings serve only to find further components.
    }
    return list_defaults(moor_blueprint(), options);
}

} // namespace

void register_parameters(const mca_base_component_t& component) {
    // A rank does not need this, and would have to load every plug-in for it.
    if (is_in_job()) return;

    // Open MPI keeps its copy of each value here. All are strings, which it cannot misread.
    static std::deque<char*> values;
    for (parameter_info& parameter : known_parameters().parameters) {
        const auto level = static_cast<mca_base_var_info_lvl_t>(
            OPAL_INFO_LVL_1 + std::clamp(parameter.level, 1, 9) - 1);
        char*& value = values.emplace_back(parameter.default_value.data());
        mca_base_component_var_register(&component, parameter.name.c_str(), parameter.help.c_str(),
                                        MCA_BASE_VAR_TYPE_STRING, nullptr, 0, mca_base_var_flag_t{},
                                        level, MCA_BASE_VAR_SCOPE_READONLY, &value);
    }
}

runtime_options job_options() {
    const auto sink = [warned = handover::receive().warned](const help_message& message) {
        if (!warned.contains({message.topic, message.subject})) show_once_per_job(message);
    };
    return {open_mpi_file_settings(), sink};
}

} // namespace moor::ompi
