// What the tests on a real device share. They run as root in contrib/rdma-vm --hosts 2.
#pragma once

#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "test/support/process.hpp"
#include "test/verbs/bare_rank.hpp"

namespace moor::test {

/// Settings that keep a rank to the guest's first device.
inline settings one_port(settings more = {}) {
    more.try_emplace("transport_verbs_if_include", "rxe0,siw0");
    return more;
}

/// Changes the guest's network or its cgroups with a line of shell, for as long as this exists.
class guest_change {
public:
    guest_change(const std::string& make, std::string undo) : undo_{std::move(undo)} {
        if (!std::filesystem::exists("/sys/class/net/rdma0")) {
            throw error{status::not_available, "this test changes the system: run it in rdma-vm"};
        }
        shell(make);
    }
    guest_change(const guest_change&) = delete;
    guest_change& operator=(const guest_change&) = delete;
    ~guest_change() { shell(undo_); }

private:
    static void shell(const std::string& line) {
        const outcome result = run({{"sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; " + line}});
        EXPECT_EQ(result.status, 0) << line << result;
    }

    std::string undo_;
};

inline auto only(const std::string& manager, std::size_t count) {
    return testing::ElementsAre(testing::Pair(manager, count));
}

} // namespace moor::test
