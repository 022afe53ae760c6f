// The faults and the timing that a real OpenSM cannot be made to show. See also fabric_test.cpp.
#include "components/path/sa/scheduler.hpp"

#include <condition_variable>
#include <list>
#include <mutex>

#include <gmock/gmock.h>

#include "test/path/node.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;
using sa::answer;
using testing::HasSubstr;

/// Long enough never to be reached, however loaded the machine.
constexpr sa::query_params patient{.timeout = 1h, .first_retry = 1h};

struct Scheduler : testing::Test, node {
    struct sent_query {
        std::deque<answer>* inbox;
        std::uint32_t id;
        std::uint16_t lid;
    };

    /// What one process has. Its queries go to the test, which answers them or not.
    struct neighbour final : sa::channel {
        neighbour(Scheduler& within, const sa::query_params& params)
            : test{within},
              cache{test.owner, test.source},
              searches{params, {test.source, test.guard, &cache}, *this} {}

        void send(std::uint32_t id, const path_destination& to,
                  std::chrono::milliseconds /*unused*/) override {
            if (is_broken) throw error{status::failure, "the adapter is gone"};
            test.sent.push_back({&inbox, id, to.lid});
            if (test.reply) test.answer_query(test.sent.size() - 1, *test.reply);
        }

        std::optional<answer> receive() override {
            if (inbox.empty()) return std::nullopt;
            const answer first = inbox.front();
            inbox.pop_front();
            return first;
        }

        Scheduler& test;
        bool is_broken = false;
        std::deque<answer> inbox;
        path_cache cache;
        sa::scheduler searches;
    };

    neighbour& join(const sa::query_params& params = patient) {
        return neighbours.emplace_back(*this, params);
    }

    void search(neighbour& asker, std::uint16_t lid) {
        kept.push_back(asker.searches.start(
            {.lid = lid}, [this](const path_result& result) { results.push_back(result); }));
    }

    void answer_query(std::size_t index, answer::kind says = answer::kind::found) {
        const sent_query& query = sent.at(index);
        query.inbox->push_back({query.id, says, path_to(query.lid)});
    }

    void let_run(std::chrono::milliseconds time) {
        std::condition_variable_any{}.wait_for(lock, time, [] { return false; });
    }

    template <class Items>
    [[nodiscard]] bool reaches(const Items& items, std::size_t count) {
        for (int tries = 0; items.size() < count && tries < 20000; ++tries) let_run(1ms);
        return items.size() >= count;
    }

    strand guard{owner.service()};
    std::unique_lock<strand> lock{guard};
    std::optional<answer::kind> reply;
    std::vector<sent_query> sent;
    std::vector<path_result> results;
    std::vector<path_search> kept;
    std::list<neighbour> neighbours;
};

TEST_F(Scheduler, ConcurrentSearchesForOnePathMakeOneQuery) {
    for (const auto says : {answer::kind::found, answer::kind::no_path}) {
        const bool exists = says == answer::kind::found;
        sent.clear();
        results.clear();
        for (int count = 0; count < 4; ++count) {
            neighbour& asker = join();
            search(asker, exists ? 7 : 8);
            search(asker, exists ? 7 : 8);
        }
        ASSERT_TRUE(reaches(sent, 1));
        answer_query(0, says);
        ASSERT_TRUE(reaches(results, 8));
        EXPECT_EQ(sent.size(), 1U);
        for (const path_result& result : results) EXPECT_EQ(result.path.has_value(), exists);
    }
}

TEST_F(Scheduler, CapsTheQueriesOfAllProcessesTogether) {
    for (std::uint16_t lid = 2; lid < 202; ++lid) {
        search(lid % 20 == 2 ? join() : neighbours.back(), lid);
    }
    ASSERT_TRUE(reaches(sent, 4));
    let_run(50ms);
    ASSERT_EQ(sent.size(), 4U);

    reply = answer::kind::found;
    for (std::size_t index = 0; index < 4; ++index) answer_query(index);
    ASSERT_TRUE(reaches(results, 200));
    EXPECT_EQ(sent.size(), 200U);
}

TEST_F(Scheduler, RetriesAfterBusy) {
    reply = answer::kind::busy;
    search(join({.timeout = 1h, .first_retry = 4ms}), 7);
    ASSERT_TRUE(reaches(sent, 3));
    EXPECT_TRUE(results.empty());
    reply = answer::kind::found;
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_EQ(results[0].path, path_to(7));
}

TEST_F(Scheduler, TheWholeNodeBacksOffAndThenGivesUp) {
    for (int count = 0; count < 8; ++count)
        search(join({.timeout = 300ms, .first_retry = 20ms}), 7);
    ASSERT_TRUE(reaches(results, 8));
    EXPECT_LE(sent.size(), 6U); // After no less than 0, 10, 30, 70, 150 and 310 ms.
    EXPECT_THAT(results[0].cause, HasSubstr("did not answer within 300 ms (path_sa_timeout)"));
}

TEST_F(Scheduler, SaysThatTheAdministratorStayedBusy) {
    reply = answer::kind::busy;
    search(join({.timeout = 1s, .first_retry = 100ms}), 7);
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_LE(sent.size(), 5U);
    EXPECT_THAT(results[0].cause, HasSubstr("stayed busy"));
}

TEST_F(Scheduler, SaysWhatIsWrongWithAnAnswer) {
    reply = answer::kind::found;
    search(join(), 0);
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_THAT(results[0].cause, HasSubstr("no LID or no MTU"));
}

TEST_F(Scheduler, AQueryByTheKernelWaitsForTheLaneAndTakesANeighboursAnswer) {
    search(join({.timeout = 1h, .first_retry = 8s}), 7);
    ASSERT_TRUE(reaches(sent, 1));
    path_finder finder{owner, guard, source};
    const path_search turn = finder.await_turn(
        {.lid = 7}, source.pkey, [this](const path_result& result) { results.push_back(result); });
    ASSERT_FALSE(turn.result);
    answer_query(0);
    ASSERT_TRUE(reaches(results, 2));
    EXPECT_EQ(results[1].path, path_to(7));
}

TEST_F(Scheduler, TakesALateAnswer) {
    search(join({.timeout = 1h, .first_retry = 4ms}), 7);
    ASSERT_TRUE(reaches(sent, 2));
    answer_query(0);
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_EQ(results[0].path, path_to(7));
}

TEST_F(Scheduler, TakesOverFromAProcessThatDiedWhileAsking) {
    const sa::query_params params{.timeout = 1h, .first_retry = 50ms};
    search(join(params), 7);
    ASSERT_TRUE(reaches(sent, 1));
    neighbours.clear();
    reply = answer::kind::found;
    search(join(params), 7);
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_EQ(results[0].path, path_to(7));
}

TEST_F(Scheduler, ACancelledSearchIsSilentButItsAnswerServesOthers) {
    search(join(), 7);
    search(neighbours.back(), 7);
    ASSERT_TRUE(reaches(sent, 1));
    kept.clear();
    search(join(), 7);
    answer_query(0);
    ASSERT_TRUE(reaches(results, 1));
    let_run(50ms);
    EXPECT_EQ(results.size(), 1U);
    EXPECT_EQ(sent.size(), 1U);
}

TEST_F(Scheduler, AHandlerMayCancelAndStartSearches) {
    reply = answer::kind::found;
    neighbour& asker = join();
    kept.push_back(asker.searches.start({.lid = 7}, [&](const path_result& /*unused*/) {
        kept.clear();
        search(asker, 8);
    }));
    search(asker, 7);
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_EQ(results[0].path, path_to(8));
}

TEST_F(Scheduler, AsksAgainIfTheManagerChangesMeanwhile) {
    neighbour& asker = join();
    search(asker, 7);
    ASSERT_TRUE(reaches(sent, 1));
    ++source.sm_lid;
    asker.cache.drop_port();
    answer_query(0);
    ASSERT_TRUE(reaches(sent, 2));
    EXPECT_TRUE(results.empty());
    answer_query(1);
    EXPECT_TRUE(reaches(results, 1));
}

TEST_F(Scheduler, AFailureToSendEndsTheSearchAndFreesTheLane) {
    join().is_broken = true;
    search(neighbours.back(), 7);
    ASSERT_TRUE(reaches(results, 1));
    EXPECT_EQ(results[0].cause, "the adapter is gone");
    search(join(), 7);
    EXPECT_TRUE(reaches(sent, 1));
}

} // namespace
} // namespace moor::test
