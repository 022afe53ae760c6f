#include <future>
#include <thread>

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <moor/context.hpp>
#include <moor/file_descriptor.hpp>
#include <moor/service.hpp>

namespace moor::test {
namespace {

using namespace std::chrono_literals;

TEST(BiasedMutex, ExcludesVisitorsAndThenOtherThreads) {
    constexpr unsigned rounds = 2000;
    biased_mutex mutex;
    if (has_process_barrier()) process_barrier(); // Alone, the test meets the bias as it begins.
    std::uint64_t guarded = 0;
    std::uint64_t by_owner = 0;
    std::atomic<bool> finished = false;
    {
        const std::jthread other{[&] {
            for (unsigned round = 0; round < 2 * rounds; ++round) {
                round < rounds ? mutex.visit() : mutex.lock();
                ++guarded;
                mutex.unlock();
            }
            finished = true;
        }};
        for (; !finished; ++by_owner) {
            const std::lock_guard lock{mutex};
            ++guarded;
        }
    }
    EXPECT_EQ(guarded, by_owner + 2 * std::uint64_t{rounds});
}

TEST(Strand, RunsTimersInOrderUnlessCancelled) {
    context owner;
    strand serial{owner.service()};
    std::string order;
    std::promise<void> last;
    std::unique_lock lock{serial};
    const subscription first = serial.after(1ms, [&] { order += 'a'; });
    subscription cancelled = serial.after(2ms, [&] { order += 'x'; });
    const subscription second = serial.after(3ms, [&] {
        order += 'b';
        last.set_value();
    });
    std::this_thread::sleep_for(10ms); // All are due, and wait for the lock.
    cancelled = {};
    lock.unlock();

    ASSERT_EQ(last.get_future().wait_for(1min), std::future_status::ready);
    lock.lock();
    EXPECT_EQ(order, "ab");
    EXPECT_FALSE(first);
}

TEST(Strand, PausesAWatchWhoseHandlerFails) {
    context owner{{.sink = [](const help_message& /*ignored*/) {}}};
    strand serial{owner.service()};
    const file_descriptor always_ready{::eventfd(1, 0)};
    std::promise<void> third_call;
    const auto start = std::chrono::steady_clock::now();
    std::unique_lock lock{serial};
    const subscription watch =
        serial.watch(always_ready.get(), readiness::readable, [&, calls = 0]() mutable {
            if (++calls == 3) third_call.set_value();
            throw std::runtime_error{"unreadable"};
        });
    lock.unlock();

    const std::future_status called = third_call.get_future().wait_for(1min);
    lock.lock();
    EXPECT_EQ(called, std::future_status::ready);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 200ms);
}

TEST(Strand, LetsAHandlerCancelItselfAndSurvivesItsException) {
    std::promise<std::string> reported;
    context owner{{.sink = [&](const help_message& message) { reported.set_value(message.text); }}};
    strand serial{owner.service()};
    const file_descriptor always_ready{::eventfd(1, 0)};
    unsigned calls = 0;
    std::unique_lock lock{serial};
    subscription watch = serial.watch(always_ready.get(), readiness::readable, [&] {
        if (++calls < 3) return;
        watch = {};
        throw std::runtime_error{"third call"};
    });
    lock.unlock();

    EXPECT_EQ(reported.get_future().get(), "third call");
    lock.lock();
    EXPECT_EQ(calls, 3U);
}

} // namespace
} // namespace moor::test
