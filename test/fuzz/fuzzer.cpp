// libFuzzer's way in. MOOR_TEST_TARGET names the target.
#include <algorithm>
#include <cstdlib>

#include "test/fuzz/targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    static const moor::test::fuzz_target chosen = [] {
        const char* const name = ::secure_getenv("MOOR_TEST_TARGET");
        for (const auto& target : moor::test::fuzz_targets()) {
            if (name != nullptr && std::string_view{name} == target.name) return target;
        }
        throw std::invalid_argument{"set MOOR_TEST_TARGET to a name in test/fuzz/*_targets.cpp"};
    }();
    moor::test::offer(chosen, {data, size});
    return 0;
}
