#pragma once

#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <moor/handover.hpp>

#include "test/base/widget.hpp"
#include "test/support/folders.hpp"

namespace moor::test {

/// A parameter of every type.
struct sample_params {
    bool flag = false;
    int count = 7;
    int port = 1;
    byte_size size;
    size_limit limit;
    std::chrono::milliseconds time{100};
    std::string text = "default";
    name_list names;

    void bind(binder& bind) {
        bind("flag", flag, "A boolean");
        bind("count", count, "An integer");
        bind("port", port, "An integer in a range", {.min = 1, .max = 65535});
        bind("size", size, "A size");
        bind("limit", limit, "A limit");
        bind("time", time, "A duration");
        bind("text", text, "A string");
        bind("names", names, "A list");
    }
};

inline constexpr std::array sample_frameworks{widget::framework};
inline constexpr blueprint sample_plan{sample_frameworks, declare_params<sample_params>};

/// Matches a function that throws an error whose text has all these parts.
template <class... Parts>
auto fails_with(const Parts&... parts) {
    return testing::ThrowsMessage<error>(testing::AllOf(testing::HasSubstr(parts)...));
}

/// Runtimes that see only this test's home folder, variables and plug-ins.
class sandbox : public testing::Test {
protected:
    sandbox() {
        clear_settings();
        set_variable("HOME", folder.path());
        set_variable("MOOR_MCA_component_path", folder.path() / "plugins");
    }
    ~sandbox() override { clear_settings(); }

    static void set_variable(const std::string& name, const std::string& value) {
        ::setenv(name.c_str(), value.c_str(), 1); // NOLINT(concurrency-mt-unsafe)
    }
    static void unset_variable(const std::string& name) {
        ::unsetenv(name.c_str()); // NOLINT(concurrency-mt-unsafe)
    }

    static std::string plugin_bytes(const std::string& library) {
        std::ostringstream content;
        content << std::ifstream{built("test/base/plugins/.libs/" + library + ".so")}.rdbuf();
        return content.str();
    }

    void install(std::initializer_list<std::string> components) {
        for (const std::string& name : components) {
            folder.write("plugins/mca_widget_" + name + ".so", plugin_bytes("widgets"));
        }
    }

    runtime open(std::vector<setting> settings = {}, file_settings launch_files = {}) {
        const auto sink = [this](const help_message& message) { messages.push_back(message.text); };
        if (!launch_files.empty()) {
            const handover launch{{}, std::move(launch_files), {}};
            for (const auto& [name, value] : launch.variables()) set_variable(name, value.value());
        }
        return {sample_plan, {std::move(settings), sink}};
    }

    std::string value_of(std::string_view name, std::vector<setting> settings = {}) {
        return open(std::move(settings)).list().at(name).value;
    }

    temporary_folder folder;
    std::vector<std::string> messages;

private:
    static void clear_settings() {
        for (const char* const prefix : {"MOOR_MCA_", "OMPI_MCA_"}) {
            for (const setting& old : environment_settings(prefix))
                unset_variable(old.source.place);
        }
    }
};

} // namespace moor::test
