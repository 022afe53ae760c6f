#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <stdexcept>

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <moor/error.hpp>
#include <moor/file_descriptor.hpp>

namespace moor::test {

/// An object that lives in a child of fork, which sleeps between calls and is killed at the end.
template <class Object>
class remote {
public:
    using function = std::int64_t (*)(Object&, std::int64_t argument);

    explicit remote(const std::function<std::unique_ptr<Object>()>& make) {
        std::array<int, 2> ends{};
        check_errno(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), "socketpair");
        socket_ = file_descriptor{ends[0]};
        const file_descriptor childs{ends[1]};
        std::fflush(stdout);
        id_ = check_errno(::fork(), "fork");
        if (id_ == 0) serve(childs, make);
        const timeval patience{60, 0};
        ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    }
    remote(const remote&) = delete;
    remote& operator=(const remote&) = delete;
    ~remote() { kill(); }

    void start(function to_call, std::int64_t argument = 0) const {
        const request next{to_call, argument};
        check_errno(::send(socket_.get(), &next, sizeof next, MSG_NOSIGNAL), "the child is gone");
    }
    [[nodiscard]] std::int64_t finish() const {
        std::int64_t result = 0;
        if (::recv(socket_.get(), &result, sizeof result, 0) != sizeof result) {
            throw std::runtime_error{"the child gave no answer"};
        }
        return result;
    }
    std::int64_t call(function to_call, std::int64_t argument = 0) const {
        start(to_call, argument);
        return finish();
    }

    void stop() const {
        ::kill(id_, SIGSTOP);
        ::waitpid(id_, nullptr, WUNTRACED);
    }
    void resume() const { ::kill(id_, SIGCONT); }
    void kill() noexcept {
        if (id_ == 0) return;
        ::kill(id_, SIGKILL);
        ::waitpid(std::exchange(id_, 0), nullptr, 0);
    }

private:
    struct request {
        function to_call;
        std::int64_t argument;
    };

    [[noreturn]] static void serve(const file_descriptor& socket,
                                   const std::function<std::unique_ptr<Object>()>& make) {
        try {
            const std::unique_ptr<Object> object = make();
            ::prctl(PR_SET_PDEATHSIG, SIGKILL); // After make(), as a change of user clears it.
            request next{};
            while (TEMP_FAILURE_RETRY(::recv(socket.get(), &next, sizeof next, 0)) == sizeof next) {
                const std::int64_t result = next.to_call(*object, next.argument);
                ::send(socket.get(), &result, sizeof result, MSG_NOSIGNAL);
            }
        } catch (const std::exception& failure) {
            std::fprintf(stderr, "in a child: %s\n", failure.what());
        }
        ::_exit(1);
    }

    file_descriptor socket_;
    pid_t id_ = 0;
};

} // namespace moor::test
