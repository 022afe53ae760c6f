// Each connection manager on a real device, and the fallback between them.
#include <fstream>

#include <moor/routes.hpp>
#include <moor/socket_address.hpp>

#include "test/support/folders.hpp"
#include "test/verbs/guest.hpp"

namespace moor::test {
namespace {

using namespace testing;

class Manager : public TestWithParam<std::string> {
protected:
    static settings forced(settings more = {}) {
        more["cpc"] = GetParam();
        return one_port(more);
    }
};

INSTANTIATE_TEST_SUITE_P(, Manager, Values("ibcm", "oob", "rdmacm"),
                         [](const auto& test) { return test.param; });

TEST_P(Manager, ConnectsWhileNeitherProgramPolls) {
    bare_job job{2, forced()};
    channel& way = job[0].to(job[1]);
    EXPECT_FALSE(job[0].locked([&](transport&) { return way.established(); }));
    ASSERT_TRUE(eventually([&] { return job[0].polls_asked > 0 && job[1].polls_asked > 0; }));
    EXPECT_TRUE(job[0].locked([&](transport&) { return way.established(); }));
    EXPECT_THAT(job[1].connections(), only(GetParam(), 1));
}

TEST_P(Manager, SixteenRanksThatAllCallAtOnceGetOneConnectionForEachPair) {
    bare_job job{16, forced()};
    EXPECT_TRUE(job.all_to_all(3));
    for (std::uint32_t rank = 0; rank < 16; ++rank) {
        EXPECT_THAT(job[rank].connections(), only(GetParam(), 15));
        EXPECT_THAT(job[rank].losses(), IsEmpty());
        EXPECT_THAT(job[rank].warnings(), IsEmpty());
    }
}

TEST_P(Manager, AWrongTokenIsRejectedAndDisturbsNothing) {
    bare_job job{2, forced()};
    ASSERT_TRUE(job.all_to_all(1));

    bare_rank impostor{{{0, 0}, 2, 2}, forced()};
    job[1].admission = token::random();
    impostor.post(job[1], 1);
    ASSERT_TRUE(eventually([&] { return impostor.poll(), !impostor.losses().empty(); }));
    EXPECT_THAT(impostor.losses()[1], HasSubstr("token"));

    EXPECT_TRUE(job.all_to_all(1));
    EXPECT_THAT(job[1].connections(), only(GetParam(), 1));
    EXPECT_THAT(job[1].warnings(), IsEmpty());
}

TEST_P(Manager, ClosingDeliversEverythingFirstAndIsNoError) {
    bare_job job{2, forced()};
    job[0].post(job[1], 5, 4000);
    ASSERT_TRUE(eventually([&] { return job[0].poll(), job[0].sent_to(job[1]) == 5; }));
    ASSERT_TRUE(eventually([&] {
        return job[0].poll(), job[0].locked([](transport& verbs) { return verbs.close(); });
    }));
    job.remove(0);

    EXPECT_THAT(job[1].losses(), IsEmpty()) << "before the messages were taken";
    ASSERT_TRUE(job.run_until([&] { return !job[1].losses().empty(); }));
    EXPECT_EQ(job[1].received_from(0), 5);
    EXPECT_THAT(job[1].losses(), ElementsAre(Pair(0, "")));
}

TEST_P(Manager, AnIdleRankLearnsThatItsPeerIsGone) {
    bare_job job{2, forced()};
    ASSERT_TRUE(job.all_to_all(1));
    job.remove(1);
    ASSERT_TRUE(job.run_until([&] { return !job[0].losses().empty(); }));
    EXPECT_THAT(job[0].losses()[1], ContainsRegex("rank 0 on .*0:1.* to rank 1 on "));
}

std::size_t pinned_kib(pid_t id) {
    std::ifstream status{"/proc/" + std::to_string(id) + "/status"};
    for (std::string word; status >> word && word != "VmPin:";) {
    }
    std::size_t count = 0;
    status >> count;
    return count;
}

TEST_P(Manager, EvictsFromANeighbourWhenTheAdapterHasNoObjectLeft) {
    const guest_cgroup group;
    const temporary_folder folder;
    const process neighbour{{{built("test/verbs/neighbour"), folder.path() / "ready"}}};
    bare_job job{4, forced()};
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(folder.path() / "ready"); }));
    guest_cgroup::allow(guest_cgroup::objects());

    // Each rank needs a third queue pair, beside the two from start-up.
    const std::size_t before = pinned_kib(neighbour.id());
    EXPECT_TRUE(job.all_to_all(1));
    EXPECT_THAT(job[0].connections(), only(GetParam(), 3));
    EXPECT_LT(pinned_kib(neighbour.id()), before);
}

// Fallback.

/// Replaces what `rank` published for one manager.
void spoil(bare_rank& rank, const std::string& manager, const std::function<void(bytes&)>& change) {
    std::vector<port_card> cards = read_cards(rank.address);
    change(std::ranges::find(cards.at(0).listeners, manager, &listener_card::manager)->address);
    rank.address = write_cards(cards);
}

/// Makes a manager's listener seem to be where that of a finished rank was.
void misdirect(bare_rank& rank, const std::vector<std::string>& managers) {
    bare_rank finished{{{9, 9}, 2, 2}, one_port()};
    for (const std::string& manager : managers) {
        spoil(finished, manager,
              [&](bytes& stale) { spoil(rank, manager, [&](bytes& own) { own = stale; }); });
    }
}

TEST(Fallback, APairTakesTheLowerRanksFirstChoice) {
    bare_job job{3, one_port(), {{0, {{"cpc", "rdmacm,oob"}}}, {1, {{"cpc_oob_priority", "99"}}}}};
    job[2].post(job[0], 1);
    job[2].post(job[1], 1);
    job[1].post(job[0], 1);
    ASSERT_TRUE(job.run_until([&] {
        return job[0].received_from(1) + job[0].received_from(2) + job[1].received_from(2) == 3;
    }));
    EXPECT_THAT(job[0].connections(), only("rdmacm", 2));
    EXPECT_THAT(job[2].connections(), ElementsAre(Pair("oob", 1), Pair("rdmacm", 1)));
}

TEST(Fallback, AFailedConnectIsMentionedOnlyToThoseWhoAskedForThatManager) {
    bare_job job{3, one_port(), {{1, {{"cpc", "ibcm,oob"}}}}};
    misdirect(job[2], {"ibcm"});
    job[0].post(job[2], 1);
    job[1].post(job[2], 1);
    ASSERT_TRUE(
        job.run_until([&] { return job[2].received_from(0) + job[2].received_from(1) == 2; }));
    EXPECT_THAT(job[2].connections(), only("oob", 2));
    EXPECT_THAT(job[0].warnings(), IsEmpty());
    EXPECT_THAT(job[1].warnings(), ElementsAre(ContainsRegex("ibcm.*nothing listens")));
}

TEST(Fallback, WhenNothingConnectsEachManagerGivesItsReason) {
    bare_job job{2, one_port()};
    misdirect(job[1], {"ibcm", "oob", "rdmacm"});
    job[0].post(job[1], 1);
    ASSERT_TRUE(job.run_until([&] { return !job[0].losses().empty(); }));
    EXPECT_THAT(job[0].losses()[1],
                ContainsRegex("\n *ibcm: .*nothing listens.*\n *oob: .*refused.*\n *rdmacm: "));
}

TEST(Fallback, IsNotRepeatedWhenAConnectionOpensAgain) {
    bare_job job{4, one_port({{"transport_verbs_max_connections", "2"}})};
    misdirect(job[1], {"ibcm"});
    for (const std::uint32_t peer : {1U, 2U, 3U, 1U}) {
        const std::size_t before = job[peer].received_from(0);
        job[0].post(job[peer], 1);
        ASSERT_TRUE(job.run_until([&] { return job[peer].received_from(0) > before; }));
    }
    EXPECT_THAT(job[1].connections(), only("oob", 2));
}

// oob's listener.

TEST(Oob, StrangersDisturbNothing) {
    bare_job job{2, one_port({{"cpc", "oob"}})};
    std::uint16_t port = 0;
    spoil(job[1], "oob", [&](const bytes& published) {
        port = byte_reader{byte_view{published}.subspan(sizeof(token))}.take<std::uint16_t>();
    });
    socket_address listener{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}, port};

    // More than it keeps: silent ones, halting ones and ones that talk nonsense.
    std::vector<file_descriptor> strangers;
    for (std::size_t index = 0; index < 400; ++index) {
        const int socket = strangers.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).get();
        ASSERT_EQ(::connect(socket, listener.get(), listener.size()), 0);
        const std::string noise(index % 4 == 3 ? 5000 : index % 4 * 9, static_cast<char>(index));
        ::send(socket, noise.data(), noise.size(), MSG_NOSIGNAL);
    }
    job[0].post(job[1], 1);
    EXPECT_TRUE(job.run_until([&] { return job[1].received_from(0) == 1; }));
    EXPECT_THAT(job[1].warnings(), IsEmpty());
}

TEST(Oob, PassesOverAnAddressThatSwallowsPackets) {
    const guest_change sink{
        "ip link add sink type dummy; ip address add 198.51.100.1/24 dev sink; "
        "ip link set sink up",
        "ip link delete sink"};
    bare_job job{2, one_port({{"cpc", "oob"}})};
    spoil(job[1], "oob", [](bytes& published) {
        const ip_address behind_sink{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 51, 100, 2};
        const byte_view first = bytes_of(behind_sink);
        published.insert(published.begin() + sizeof(token) + 2, first.begin(), first.end());
    });
    job[0].post(job[1], 1);
    EXPECT_TRUE(job.run_until([&] { return job[1].received_from(0) == 1; }));
}

TEST(Oob, KeepsItsTokenFromAnotherListener) {
    bare_job job{2, one_port({{"cpc", "oob"}})};
    spoil(job[1], "oob", [](bytes& published) { published[0] = ~published[0]; });
    job[0].post(job[1], 1);
    ASSERT_TRUE(job.run_until([&] { return !job[0].losses().empty(); }));
    EXPECT_THAT(job[0].losses()[1], HasSubstr("another program listens there"));
    EXPECT_THAT(job[1].connections(), IsEmpty());
}

} // namespace
} // namespace moor::test
