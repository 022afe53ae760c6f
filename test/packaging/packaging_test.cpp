// Each script in quick/ and slow/ is a test. It does what a packager would, and must not fail.
#include <set>

#include <gtest/gtest.h>

#include "test/support/folders.hpp"
#include "test/support/process.hpp"

namespace moor::test {
namespace {

namespace fs = std::filesystem;

auto scripts_in(const char* folder) {
    const fs::directory_iterator files{source("test/packaging") / folder};
    return testing::ValuesIn(std::set<fs::path>{begin(files), end(files)});
}

std::string name_of(const testing::TestParamInfo<fs::path>& script) {
    return script.param.filename();
}

class Script : public testing::TestWithParam<fs::path> {};

TEST_P(Script, Passes) {
    const outcome result = run(
        {.arguments = {GetParam(), built(""), installed("")}, .deadline = std::chrono::hours{2}});
    EXPECT_EQ(result.status, 0) << result;
}

INSTANTIATE_TEST_SUITE_P(Quick, Script, scripts_in("quick"), name_of);
INSTANTIATE_TEST_SUITE_P(Slow, Script, scripts_in("slow"), name_of);

} // namespace
} // namespace moor::test
