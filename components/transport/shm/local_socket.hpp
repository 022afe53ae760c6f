// Unix sockets between neighbours. They carry no messages: they hand over segments, wake the
// peer's service thread, and close when the peer dies.
#pragma once

#include <cstdint>
#include <optional>

#include <moor/file_descriptor.hpp>
#include <moor/transport.hpp>

#include "components/transport/shm/segment.hpp"

namespace moor::shm {

/// An abstract socket's name, which leaves nothing in the file system.
enum class socket_name : std::uint64_t {};

struct notice {
    enum class kind : std::uint64_t { ring, wake, goodbye };

    kind what = kind::wake;
    token admission{}; ///< The listener's. It matters in the first notice that a listener gets.
    process_name sender{};
    segment_layout layout{}; ///< With kind::ring, which comes with the segment's descriptor.
};

/// Of descriptors or kernel memory. Nothing is lost, and the call may be repeated.
struct shortage : error {
    explicit shortage(const std::string& text) : error{status::out_of_resource, text} {}
};

/// Never blocks, and talks only to processes of this user. A call that needs a descriptor raises
/// the soft limit if it must; failing that it throws a shortage.
class local_socket {
public:
    enum class state { done, again, closed };

    static local_socket listen(socket_name name);
    /// Empty if the listener is too busy just now. Throws if there is none.
    static std::optional<local_socket> connect(socket_name name);
    /// Empty if nobody is waiting.
    [[nodiscard]] std::optional<local_socket> accept() const;

    /// Returns whether it went.
    [[nodiscard]] bool send(const notice& said, int attached = -1) const noexcept;
    /// The same, but throws unless the cause lies with the other side.
    [[nodiscard]] bool hand_over(const notice& said, int attached) const;
    /// What is not a notice counts as the end.
    state receive(notice& heard, file_descriptor& attached) const;

    [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

private:
    explicit local_socket(int descriptor) noexcept : socket_{descriptor} {}
    static local_socket open();
    state peek(notice& heard, file_descriptor& attached) const;
    [[nodiscard]] bool is_with_same_user() const;

    file_descriptor socket_;
};

} // namespace moor::shm
