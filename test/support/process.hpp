// Running other programs, never for longer than a deadline.
#pragma once

#include <chrono>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include <moor/file_descriptor.hpp>

namespace moor::test {

using words = std::vector<std::string>;

/// Changes to the inherited environment. No value removes the variable.
using variables = std::map<std::string, std::optional<std::string>>;

struct command {
    words arguments{}; ///< The first is looked up in PATH. No shell reads them.
    variables environment{};
    std::chrono::milliseconds deadline = std::chrono::minutes{1};
    std::filesystem::path folder{}; ///< Where it runs; by default here.
};

struct outcome {
    int status = 0; ///< As a shell reports it: 128 + N after signal N, and 124 on timeout.
    bool timed_out = false;
    std::string out;
    std::string err;
};

/// For failure messages: `EXPECT_EQ(result.status, 0) << result;`
std::ostream& operator<<(std::ostream& stream, const outcome& result);

/// A command in the background, with nothing on its standard input. It ends, with its process
/// group, no later than this object.
class process {
public:
    explicit process(const command& to_run);
    process(const process&) = delete;
    process& operator=(const process&) = delete;
    ~process();

    [[nodiscard]] pid_t id() const noexcept { return id_; }

    /// Waits for it to end, and ends it at the deadline.
    outcome wait();

private:
    using clock = std::chrono::steady_clock;

    bool ends_by(clock::time_point limit) noexcept;
    void stop() noexcept;

    file_descriptor out_;
    file_descriptor err_;
    clock::time_point deadline_;
    pid_t id_ = 0;
    std::optional<int> status_;
};

inline outcome run(const command& to_run) {
    return process{to_run}.wait();
}

/// How often `part` occurs in `text`.
std::size_t occurrences(std::string_view text, std::string_view part);

} // namespace moor::test
