#include <future>

#include "test/base/fixture.hpp"

namespace moor::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Selection : public sandbox {
protected:
    Selection() { install({"low", "middle_twin", "middle", "high"}); }

    std::string first(std::vector<setting> settings = {}) {
        return open(std::move(settings)).select_first<widget>({})->name();
    }

    std::vector<std::string> all(std::vector<setting> settings = {}) {
        runtime base = open(std::move(settings));
        std::vector<std::string> names;
        for (const auto& one : base.select_all<widget>({}).chosen) names.push_back(one->name());
        return names;
    }
};

TEST_F(Selection, GoesByPriorityThenName) {
    EXPECT_THAT(all(), ElementsAre("high", "middle", "middle_twin", "low"));
    EXPECT_EQ(first({{"widget_low_priority", "31"}}), "low");
    EXPECT_EQ(first({{"widget_middle_twin_priority", "31"}}), "middle_twin");
    EXPECT_THAT(messages, IsEmpty());
}

TEST_F(Selection, FollowsAList) {
    EXPECT_THAT(all({{"widget", "LOW, high,low"}}), ElementsAre("low", "high"));
    EXPECT_THAT(all({{"widget", "^high, middle"}}), ElementsAre("middle_twin", "low"));
    EXPECT_THAT(messages, IsEmpty());
}

TEST_F(Selection, FillsTheComponentsParameters) {
    EXPECT_EQ(open({{"widget_high_size", "2k"}}).select_first<widget>({})->report(), "2048");
}

TEST_F(Selection, FallsBackQuietly) {
    EXPECT_EQ(first({{"widget_high_excuse", "busy"}}), "middle");
    EXPECT_EQ(first({{"widget_high_excuse", "busy"}, {"widget", "^middle"}}), "middle_twin");
    EXPECT_THAT(messages, IsEmpty());
}

TEST_F(Selection, ReportsAFallbackFromAListedComponentOnce) {
    runtime base = open({{"widget_high_excuse", "busy"}, {"widget", "high,low"}});
    EXPECT_EQ(base.select_first<widget>({})->name(), "low");
    EXPECT_EQ(base.select_all<widget>({}).rejected.at(0).reason, "busy");
    base.report_fallback(widget::framework, {"middle", "not listed"});
    EXPECT_THAT(messages, ElementsAre(AllOf(HasSubstr("widget high"), HasSubstr("busy"))));
}

TEST_F(Selection, WithNothingLeftGivesOnlyEachReason) {
    const std::vector<setting> hopeless{
        {"widget", "high,low"}, {"widget_high_excuse", "busy"}, {"widget_low_excuse", "a\nb"}};
    EXPECT_THAT([&] { first(hopeless); }, fails_with("\n  high: busy\n  low: a\n  b"));
    EXPECT_THAT(all(hopeless), IsEmpty());
    EXPECT_THAT(
        [&] {
            first({{"widget", "^high,middle,middle_twin,low"}});
        },
        fails_with("low: excluded by widget = ^"));
    EXPECT_THAT([&] { first({{"component_path", "/nowhere"}}); }, fails_with("/nowhere"));
    EXPECT_THAT(messages, IsEmpty());
}

TEST_F(Selection, DoesNotHideTheUsersMistake) {
    EXPECT_THAT([&] { first({{"widget_high_misconfigured", "1"}}); }, fails_with("contradictory"));
}

TEST_F(Selection, AnUnknownNameIsAnErrorToIncludeAndAWarningToExclude) {
    EXPECT_EQ(value_of("widget", {{"widget", "low,hihg"}}), "low,hihg");
    EXPECT_THAT([&] { first({{"widget", "low,hihg"}}); }, fails_with("Did you mean high?"));
    EXPECT_THAT(messages, IsEmpty());
    EXPECT_EQ(first({{"widget", "^hihg"}}), "high");
    EXPECT_THAT(messages, ElementsAre(HasSubstr("Did you mean high?")));
}

TEST_F(Selection, TheProgramMayNameAComponent) {
    runtime base = open({{"widget", "high"}});
    EXPECT_EQ(base.select_first<widget>({}, "low")->name(), "low");
    EXPECT_THAT([&] { base.select_first<widget>({}, "lo"); }, fails_with("Did you mean low?"));
}

TEST_F(Selection, VerboseOutputGivesEachReason) {
    testing::internal::CaptureStderr();
    first({{"widget_base_verbose", "10"}, {"widget", "^high"}, {"widget_middle_excuse", "busy"}});
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                AllOf(HasSubstr("moor: widget: passed over high: excluded"),
                      HasSubstr("middle has priority 20"), HasSubstr("passed over middle: busy"),
                      HasSubstr("selected middle_twin")));
}

TEST_F(Selection, NestsAndIsSafeFromManyThreads) {
    install({"wrapper"});
    runtime base = open();
    std::vector<std::future<std::string>> reports(8);
    for (auto& report : reports) {
        report =
            std::async(std::launch::async, [&] { return base.select_first<widget>({})->report(); });
    }
    for (auto& report : reports) EXPECT_EQ(report.get(), "around low");
}

class Resources : public sandbox {
protected:
    Resources() { install({"painted", "varnished"}); }

    std::vector<std::string> outcomes(const resource_set& offered) {
        runtime base = open();
        const selection<widget> result = base.select_all<widget>(offered);
        std::vector<std::string> texts;
        for (const auto& one : result.chosen) texts.push_back(one->report());
        for (const rejection& one : result.rejected) texts.push_back(one.reason);
        return texts;
    }
};

TEST_F(Resources, EachPluginGetsItsOwnType) {
    EXPECT_THAT(outcomes({paint{"red"}, varnish{"matt"}, paint{"blue"}}),
                ElementsAre("blue", "matt"));
}

TEST_F(Resources, ASpecialTypeIsMadeFromItsGeneralOne) {
    EXPECT_THAT(outcomes({paint{"red"}}), ElementsAre("red", "clear over red"));
}

TEST_F(Resources, AComponentWhoseTypeIsAbsentIsSkipped) {
    EXPECT_THAT(outcomes({varnish{"matt"}}), ElementsAre("matt", HasSubstr("needs paint")));
}

struct later_paint {
    static constexpr resource_id id{"paint", 2};
    int colour_code;
};

TEST_F(Resources, AnotherVersionIsRefused) {
    EXPECT_THAT(
        outcomes({later_paint{1}, varnish{"matt"}}),
        ElementsAre("matt", AllOf(HasSubstr("version 1 of paint"), HasSubstr("version 2"))));
}

} // namespace
} // namespace moor::test
