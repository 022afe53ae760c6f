// What gets fuzzed. A target may refuse its input with a moor::error; anything else is a fault.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <moor/bytes.hpp>

namespace moor::test {

struct fuzz_target {
    const char* name;
    void (*feed)(const std::string& input);
    std::vector<std::string> (*samples)(); ///< Good inputs, which it accepts.
    unsigned replays;                      ///< How many mutations fit in a fraction of a second.
};

std::vector<fuzz_target> file_targets(); ///< What users type, and what lies in the file system.
std::vector<fuzz_target> peer_targets(); ///< What other ranks send.

inline std::vector<fuzz_target> fuzz_targets() {
    std::vector<fuzz_target> all = file_targets();
    for (const fuzz_target& each : peer_targets()) all.push_back(each);
    return all;
}

inline void demand(bool holds, const char* promise) {
    if (!holds) throw std::logic_error{std::string{"a broken promise: "} + promise};
}

/// Returns whether the input was accepted.
inline bool offer(const fuzz_target& target, const std::string& input) {
    try {
        target.feed(input);
        return true;
    } catch (const error& refusal) {
        demand(*refusal.what() != '\0', "a refusal gives its reason");
        return false;
    }
}

inline byte_view as_input(std::string_view text) noexcept {
    return std::as_bytes(std::span{text});
}

inline std::string as_sample(byte_view data) {
    return {reinterpret_cast<const char*>(data.data()), data.size()};
}

} // namespace moor::test
