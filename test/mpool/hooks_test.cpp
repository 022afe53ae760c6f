// A program of its own, since Open MPI's hooks rewrite libc, which no sanitizer survives.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "contrib/ompi/memory_hooks.hpp"
#include "contrib/ompi/opal.hpp"
#include "test/mpool/child.hpp"
#include "test/mpool/rig.hpp"

extern "C" {
#include <opal/runtime/opal.h>
}

namespace moor::test {
namespace {

using testing::HasSubstr;

/// Returns what moor told the user. No userfaultfd stands in for the hooks.
std::string use_a_replaced_buffer(const char* host_reports, bool cached) {
    const temporary_folder node;
    std::string told;
    EXPECT_EQ(opal_init(nullptr, nullptr), OPAL_SUCCESS);
    context owner{{{{"memory_host_reports", host_reports},
                    {"memory", "^uffd"},
                    {"node_directory", node.path()}},
                   [&](const help_message& message) { told += message.text; }}};
    const ompi::memory_hooks hooks{owner};
    counting_registrar pins;
    const auto pool = owner.create_mpool(mpool_resources{pins});
    const mapping memory{page};
    const auto use = [&] { return record_of({*pool, memory.pages(), access_rights::all}).serial; };
    EXPECT_EQ(use(), 1);
    EXPECT_EQ(use(), cached ? 1 : 2);
    ::madvise(memory.pages().data(), page, MADV_DONTNEED);
    EXPECT_EQ(use(), cached ? 2 : 3);
    return told;
}

TEST(OpenMpiHooks, ReportLosses) {
    in_child([] { EXPECT_EQ(use_a_replaced_buffer("on", true), ""); });
}

TEST(OpenMpiHooks, AreOffByDefault) {
    in_child([] { EXPECT_EQ(use_a_replaced_buffer("off", false), ""); });
}

TEST(OpenMpiHooks, AreNotTrustedIfTheyDoNotWork) {
    in_child([] {
        ::setenv("OMPI_MCA_memory", "^patcher", 1);
        EXPECT_THAT(use_a_replaced_buffer("on", false), HasSubstr("hooks do not work"));
    });
}

} // namespace
} // namespace moor::test
