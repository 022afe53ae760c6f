#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include <moor/export.hpp>

namespace moor {

struct help_message {
    std::string topic;   ///< The kind of trouble, such as "unknown-parameter".
    std::string subject; ///< What it is about: a parameter, a file, a device. May be empty.
    std::string text;    ///< The cause and the way out, without a prefix or a final newline.
};

/// Takes messages instead of standard error, as a host that merges them across ranks does.
/// Called on any thread, one call at a time.
using help_sink = std::function<void(const help_message&)>;

/// Shows each topic and subject once, and says at the end how often it recurred. Thread-safe.
class MOOR_EXPORT help_desk {
public:
    explicit help_desk(help_sink sink = {});
    ~help_desk();

    void show(const help_message& message);

private:
    help_sink sink_;
    std::mutex mutex_;
    std::map<std::pair<std::string, std::string>, unsigned> counts_;
};

} // namespace moor
