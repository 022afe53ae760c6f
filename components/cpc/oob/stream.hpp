#pragma once

#include <functional>
#include <optional>

#include <moor/bytes.hpp>
#include <moor/file_descriptor.hpp>
#include <moor/service.hpp>
#include <moor/socket_address.hpp>

namespace moor::oob {

/// A TCP connection that carries a few small records in turn, and never blocks.
class stream {
public:
    stream(strand& serial, file_descriptor connected);
    /// Starts connecting. A failure shows when something is read.
    stream(strand& serial, socket_address listener);

    /// Calls `on_readable` whenever there is something to read, or the connection has ended.
    void watch(strand::handler on_readable);
    void stop_watching() noexcept { watch_ = {}; }

    /// The record, once all of it is there. Throws if the connection has ended, with
    /// status::not_available if it was refused.
    template <plain_value Record>
    std::optional<Record> receive() {
        if (!fill(sizeof(Record))) return std::nullopt;
        return byte_reader{std::exchange(partial_, {})}.take<Record>();
    }

    template <plain_value Record>
    void send(const Record& record) {
        write(bytes_of(record));
    }

private:
    bool fill(std::size_t length);
    void write(byte_view record);

    strand& serial_;
    file_descriptor socket_;
    bytes partial_;
    subscription watch_;
};

/// A socket that listens on all of this node's addresses, at a free port.
struct listening_socket {
    listening_socket();

    file_descriptor socket;
    std::uint16_t port = 0;
};

} // namespace moor::oob
