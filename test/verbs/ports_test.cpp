// Several ports. rxe0 and rxe1 are joined by a link, and each also reaches itself.
#include "test/verbs/guest.hpp"

namespace moor::test {
namespace {

using namespace testing;

const std::map<std::uint32_t, settings> across_the_link{
    {0, {{"transport_verbs_if_include", "rxe0:1"}}}, {1, {{"transport_verbs_if_exclude", "rxe0"}}}};

void call_from(bare_job& job, std::uint32_t caller) {
    job[caller].post(job[1 - caller], 1);
    ASSERT_TRUE(job.run_until([&] {
        return job[1 - caller].received_from(caller) == 1 || !job[caller].losses().empty();
    }));
    ASSERT_THAT(job[caller].losses(), IsEmpty());
}

class Ports : public TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, Ports, Values("ibcm", "oob", "rdmacm"),
                         [](const auto& test) { return test.param; });

TEST_P(Ports, WithDifferentMtusUseTheSmaller) {
    const guest_change narrow{"ip link set rdma1 mtu 1500", "ip link set rdma1 mtu 9000"};
    for (const std::uint32_t caller : {0U, 1U}) {
        bare_job job{2, {{"cpc", GetParam()}}, across_the_link};
        ASSERT_NO_FATAL_FAILURE(call_from(job, caller));
        EXPECT_TRUE(job.all_to_all(3, 8000));
    }
}

TEST_P(Ports, ThatCannotReachEachOtherGiveWayToTheNext) {
    const guest_change cut = cut_link();
    for (const std::uint32_t caller : {0U, 1U}) {
        bare_job job{2,
                     {{"cpc", GetParam()}, {"cpc_base_timeout", "9s"}},
                     {{1, {{"transport_verbs_if_include", "rxe1"}}}}};
        ASSERT_NO_FATAL_FAILURE(call_from(job, caller));
        EXPECT_TRUE(job.all_to_all(3, 8000));
        job.remove(1);
        ASSERT_TRUE(job.run_until([&] { return !job[0].losses().empty(); }));
        EXPECT_THAT(job[0].losses()[1], HasSubstr("rank 0 on rxe1:1"));
    }
}

TEST(Link, ThatIsCutEndsInAnErrorNamingBothPorts) {
    bare_job job{2, {{"cpc", "oob"}, {"transport_verbs_ack_timeout", "100ms"}}, across_the_link};
    ASSERT_TRUE(job.all_to_all(1));
    const guest_change cut = cut_link();
    job[0].post(job[1], 1);
    ASSERT_TRUE(job.run_until([&] { return !job[0].losses().empty(); }));
    EXPECT_THAT(job[0].losses()[1], ContainsRegex("rxe0:1.*rxe1:1.*stopped answering"));
}

TEST(Link, ThatGoesDownEndsAnIdleConnection) {
    bare_job job{2, {{"transport_verbs_ack_timeout", "100ms"}}, across_the_link};
    ASSERT_TRUE(job.all_to_all(1));
    const guest_change down{"ip link set rdma1 down", "ip link set rdma1 up"};
    ASSERT_TRUE(eventually([&] { return !job[1].losses().empty(); }));
    EXPECT_THAT(job[1].losses()[0], HasSubstr("port is down"));
}

} // namespace
} // namespace moor::test
