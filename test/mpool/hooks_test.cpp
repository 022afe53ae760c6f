// A program of its own, since Open MPI's hooks rewrite libc, which no sanitizer survives.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "contrib/ompi/memory_hooks.hpp"
#include "contrib/ompi/opal.hpp"
#include "test/mpool/child.hpp"
#include "test/mpool/rig.hpp"

extern "C" {
#include <opal/mca/memory/base/base.h>
#include <opal/memoryhooks/memory.h>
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

/// Open MPI stands for any library that patches libc for a cache of its own.
void share_losses_with_another_library(bool it_comes_first) {
    static std::uintptr_t last_lost = 0;
    const auto hook = [] {
        ASSERT_EQ(opal_init(nullptr, nullptr), OPAL_SUCCESS);
        mca_base_framework_open(&opal_memory_base_framework, MCA_BASE_OPEN_DEFAULT);
        opal_mem_hooks_register_release(
            [](auto* start, std::size_t /*length*/, auto* /*user*/, bool /*from_allocator*/) {
                if (::gettid() == ::getpid()) last_lost = reinterpret_cast<std::uintptr_t>(start);
            },
            nullptr);
    };
    if (it_comes_first) hook();
    const pool_rig rig;
    const mapping memory{page};
    EXPECT_EQ(rig.use(memory.pages()), 1);
    if (!it_comes_first) hook();
    EXPECT_EQ(rig.use(memory.pages()), 1);
    ::madvise(memory.pages().data(), page, MADV_DONTNEED);
    EXPECT_EQ(last_lost, range_of(memory.pages()).begin);
    EXPECT_EQ(rig.use(memory.pages()), 2);
}

TEST(OtherHooks, SeeTheSameLossesWhetherTheyComeBeforeOrAfter) {
    in_child([] { share_losses_with_another_library(true); });
    in_child([] { share_losses_with_another_library(false); });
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
