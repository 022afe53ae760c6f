#include <csignal>

#include <sys/wait.h>

#include <moor/bytes.hpp>
#include <moor/census.hpp>
#include <moor/mpool.hpp>
#include <moor/statistics.hpp>

#include "test/tools/installed_tree.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct idle_registrar final : registrar {
    int pin(std::span<const std::byte>, access_rights,
            std::unique_ptr<pinned>& result) noexcept override {
        result = std::make_unique<pinned>();
        return 0;
    }
};

class Top : public installed_tree {
protected:
    Top() { environment["MOOR_MCA_node_directory"] = home; }

    runtime_options options() const {
        return {.settings = {{"node_directory", home},
                             {"memory_budget", "64k"},
                             {"component_path", prefix / "lib/moor"}},
                .own_settings_only = true};
    }
};

TEST_F(Top, MakesNoFileOnAnIdleNode) {
    EXPECT_THAT(moor({"top"}), prints(HasSubstr("no moor process")));
    EXPECT_TRUE(std::filesystem::is_empty(home));
}

TEST_F(Top, SeesTheCountersOfAProcessThatIsOutsideMoor) {
    context owner{options()};
    idle_registrar pins;
    const auto pool = owner.create_mpool(mpool_resources{pins});
    const bytes memory(1_MiB);
    const byte_view aligned =
        byte_view{memory}.subspan(-reinterpret_cast<std::uintptr_t>(memory.data()) % 64_KiB);
    const auto use = [&](std::size_t half) {
        EXPECT_TRUE((lease{*pool, aligned.subspan(half * 64_KiB, 32_KiB), access_rights::all}));
    };
    for (int time = 0; time < 4; ++time) use(0);
    EXPECT_THAT(
        moor({"top"}),
        prints(ContainsRegex("tools_test +- \\[=====\\.{5}\\] +32K +32K +64K +75% +0 +0 +0")));

    use(1);
    use(2);
    statistics::copy_counter copied{owner.stats()};
    copied += 5000;
    context second{options()};
    second.join_node();
    second.stats().note_connection("any");
    EXPECT_THAT(moor({"top", "--json"}),
                prints(AllOf(HasSubstr("\"hits\": 3,"), HasSubstr("\"misses\": 3,"),
                             HasSubstr("\"evictions\": 1,"), HasSubstr("\"copied\": 5000,"),
                             HasSubstr("\"connections\": 1\n"), HasSubstr("\"pinned\": 65536,"))));
}

TEST_F(Top, ListsAStoppedProcessHarmlesslyAndForgetsADeadOne) {
    const pid_t child = ::fork();
    if (child == 0) {
        std::string name = "\033[2J\n\x9b";
        program_invocation_short_name = name.data();
        context owner{options()};
        owner.join_node();
        ::raise(SIGSTOP);
        ::_exit(0);
    }
    ::waitpid(child, nullptr, WUNTRACED);
    EXPECT_THAT(moor({"top"}), prints(AllOf(HasSubstr("\\x1b[2J\\x0a\\x9b"), HasSubstr("no answer"),
                                            Not(HasSubstr("\033")))));
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    EXPECT_THAT(take_census({home}, 1s), testing::IsEmpty());
}

} // namespace
} // namespace moor::test
