// moor check-component: moor's own components pass, and broken ones fail by name.
#include "test/support/mpi_job.hpp"
#include "test/tools/installed_tree.hpp"

namespace moor::test {
namespace {

using namespace testing;

outcome check(words arguments) {
    arguments.insert(arguments.begin(), {installed("bin/moor"), "check-component"});
    return run({.arguments = arguments,
                .environment = {{"MOOR_MCA_component_path", std::nullopt}},
                .deadline = std::chrono::minutes{10}});
}

auto conforms() {
    return prints(ContainsRegex(": [1-9][0-9]* passed, 0 failed, 0 could not run\n"));
}

struct breach {
    std::string fault;
    std::string rule;
    std::string finding;
};

outcome check_broken(const std::string& framework, words options,
                     const std::string& name = "broken") {
    const temporary_folder plugins;
    std::filesystem::create_symlink(built("test/kit/.libs/broken.so"),
                                    plugins.path() / ("mca_" + framework + '_' + name + ".so"));
    options.insert(options.end(), {"--mca", "component_path", plugins.path(), framework, name});
    return check(options);
}

void expect_caught(const std::string& framework, const std::vector<breach>& breaches) {
    for (const breach& one : breaches) {
        SCOPED_TRACE(one.fault);
        // Without a finding, the breach is that something never happens.
        const outcome result =
            check_broken(framework, {"--json", "--rule", one.rule, "--timeout",
                                     one.finding.empty() ? "50ms" : "1min", "--mca",
                                     framework + "_broken_fault", one.fault});
        EXPECT_EQ(result.status, 1) << result;
        EXPECT_THAT(result.out, AllOf(HasSubstr("\"rule\": \"" + one.rule + '"'),
                                      HasSubstr("\"result\": \"failed\""), HasSubstr(one.finding)));
    }
}

TEST(Conformance, PoolsPass) {
    EXPECT_THAT(check({"mpool", "grdma"}), conforms());
    EXPECT_THAT(check({"mpool", "rcache"}), conforms());
}

TEST(Conformance, MonitorsPass) {
    EXPECT_THAT(check({"memory", "uffd"}), conforms());
    EXPECT_THAT(check({"memory", "host"}), conforms());
}

TEST(Conformance, LocalPathsPass) {
    EXPECT_THAT(check({"path", "local"}), conforms());
}

TEST(Conformance, SharedMemoryPasses) {
    EXPECT_THAT(check({"transport", "shm"}), conforms());
}

TEST(Conformance, LaunchersPass) {
    EXPECT_THAT(check({"rte", "host"}), conforms());
    const outcome job =
        run_mpi({.program = {installed("bin/moor"), "check-component", "rte", "pmix"}, .ranks = 3});
    EXPECT_THAT(job, conforms());
    EXPECT_EQ(occurrences(job.out, " 0 failed, 0 could not run"), 3) << job;
}

TEST(Conformance, ASuiteThatCannotRunSaysWhyAndDoesNotPass) {
    const outcome result = check({"rte", "pmix"});
    EXPECT_EQ(result.status, 77) << result;
    EXPECT_THAT(result.out, AllOf(HasSubstr("skipped  exchanges"), HasSubstr("no PMIx launcher"),
                                  HasSubstr("rte/pmix: 1 passed, 0 failed, 6 could not run")));
}

TEST(Conformance, RefusesWhatItCannotFind) {
    EXPECT_THAT(check({"btl", "shm"}), refuses("no framework \"btl\"", "transport"));
    EXPECT_THAT(check({"mpool", "absent"}), refuses("\"absent\"", "grdma", "component_path"));
    EXPECT_THAT(check({"mpool", "grdma", "--rule", "x"}), refuses("no rule \"x\"", "evicts"));
    EXPECT_THAT(check_broken("mpool", {}, "misnamed"), refuses("lacks the symbol"));
}

TEST(Broken, TheReportNamesEachRuleAndGoesOnAfterAFailure) {
    const outcome result = check_broken("mpool", {"--mca", "mpool_broken_fault", "opens all"});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.out, AllOf(HasSubstr("passed   covers"), HasSubstr("failed   rights"),
                                  HasSubstr("-> memory that peers were only to read"),
                                  HasSubstr("passed   tidy")));
}

TEST(Broken, AnyComponent) {
    expect_caught("mpool", {{"crashes", "covers", "it crashed"},
                            {"exits", "covers", "it ended the process, with status 0"},
                            {"hangs", "covers", ""},
                            {"chats", "quiet", "it printed \\\"hello"},
                            {"keeps a descriptor", "tidy", "a descriptor stayed open"},
                            {"keeps a thread", "tidy", ""}});
    EXPECT_THAT(check_broken("memory", {"--rule", "declares"}, "undocumented").out,
                HasSubstr("memory_undocumented_knob has no help"));
}

TEST(Broken, Pools) {
    expect_caught("mpool", {{"forgets the offset", "covers", "does not cover the memory"},
                            {"", "rights", "lacks a right"},
                            {"", "evicts", "acquire() failed"},
                            {"", "shortage", "did not return out_of_resource"},
                            {"", "faults", "did not return bad_address"},
                            {"", "budget", "under a budget of"},
                            {"", "fresh", "the old registration"},
                            {"leaks pins", "unpins", "stayed pinned"}});
}

TEST(Broken, Monitors) {
    expect_caught("memory", {{"watches nothing", "watches", ""},
                             {"", "watches", "stale"},
                             {"", "munmap", "stale"},
                             {"", "madvise", "stale"},
                             {"", "mremap", "stale"},
                             {"", "files", "stale"}});
}

TEST(Broken, Resolvers) {
    expect_caught("path", {{"swaps the ends", "ends", "does not start at the port"},
                           {"calls back at once", "finds", "inside resolve()"},
                           {"", "cancels", "after its search was destroyed"}});
}

TEST(Broken, Launchers) {
    expect_caught("rte", {{"cuts addresses", "exchanges", "what rank 0 published"},
                          {"counts no neighbours", "shape", "0 of its 3 ranks"},
                          {"", "strangers", "a rank past the last"}});
}

TEST(Broken, Transports) {
    EXPECT_THAT(check_broken("transport", {}), conforms()); // So each fault alone is the cause.
    expect_caught("transport", {{"drops", "delivers", "a message is missing"},
                                {"admits all", "admits", "a wrong token was admitted"},
                                {"sleeps", "wakes", ""},
                                {"hides losses", "death", ""},
                                {"says no goodbye", "closes", "was lost with the reason"}});
}

TEST(Roce, ManagersPass) {
    for (const char* const name : {"ibcm", "oob", "rdmacm"}) {
        EXPECT_THAT(check({"cpc", name}), conforms());
    }
}

TEST(Roce, VerbsPasses) {
    EXPECT_THAT(check({"transport", "verbs"}), conforms());
}

TEST(Roce, BrokenManagersFail) {
    expect_caught("cpc", {{"loses the terms", "connects", "a request was changed"},
                          {"reports at once", "connects", "from inside a call"},
                          {"refuses by itself", "refuses", "did not hear the reason"}});
}

TEST(Iwarp, VerbsAndItsManagerPass) {
    EXPECT_THAT(check({"cpc", "rdmacm"}), conforms());
    EXPECT_THAT(check({"transport", "verbs"}), conforms());
    EXPECT_EQ(check({"cpc", "oob"}).status, 77);
}

TEST(Fabric, BothResolversPass) {
    EXPECT_THAT(check({"path", "sa"}), conforms());
    EXPECT_THAT(check({"path", "local"}), conforms());
}

} // namespace
} // namespace moor::test
