#pragma once

#include <cstdio>
#include <functional>

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <moor/error.hpp>

namespace moor::test {

/// Runs `body` in a child of fork, which must end in time with its expectations met.
inline void in_child(const std::function<void()>& body) {
    std::fflush(stdout);
    const pid_t child = check_errno(::fork(), "fork");
    if (child == 0) {
        ::alarm(100);
        EXPECT_NO_THROW(body());
        std::fflush(stdout);
        ::_exit(testing::Test::HasFailure() ? 1 : 0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << "in a child process";
}

} // namespace moor::test
