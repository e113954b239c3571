#include "core/handover/lane_survey.h"

#include <functional>

#include "core/commit/map_problems.h"
#include "core/doctor/diagnosis.h"
#include "core/verify/verifier.h"
#include "gmock/gmock.h"
#include "tests/unit/handover/shortest_routes.h"

namespace mapperd::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Optional;
using testing::SizeIs;
using enum LaneCheck::Result;

constexpr int kRingSize = 21;

// By default, the routes over the cable from the last switch to the first have service level 1,
// which selects lane 1. Neither lane's routes then go all the way round.
class LaneSurveyTest : public testing::Test, public LaneSource {
 protected:
  std::vector<std::optional<std::uint8_t>> ServiceLevels(std::span<const Path> paths) override {
    queries_ += paths.size();
    std::vector<std::optional<std::uint8_t>> levels(paths.size());
    std::ranges::transform(paths, levels.begin(), level_of_);
    return levels;
  }
  std::vector<std::optional<LaneTable>> LaneTables(std::span<const Crossing> crossings) override {
    std::vector<std::optional<LaneTable>> tables(crossings.size());
    std::ranges::transform(crossings, tables.begin(), table_of_);
    return tables;
  }

  Report OnOneLane() const { return Verify(map_.fabric, map_.routing.routes); }
  LaneCheck Survey(std::uint64_t max_pairs = LaneSurvey::kMaxPairs) {
    LaneSurvey survey(std::make_shared<const Map>(map_), OnOneLane().host_credit_loop, max_pairs);
    while (!survey.is_done()) survey.Step(*this);
    return map_.lane_check = survey.result();
  }
  Diagnosis Doctor() const { return Diagnose(map_, {.tables = TableSource::kMap}); }
  static auto HasLoopFinding() { return Contains(Field(&Finding::kind, "credit-loop")); }
  static auto HasLaneGap() { return Contains(Field(&Diagnosis::Gap::check, "lanes")); }

  Map map_ = RingWithShortestRoutes(kRingSize);
  std::function<std::optional<std::uint8_t>(Path)> level_of_ = [](Path path) {
    return std::abs(Raw(path.to) - Raw(path.from)) > kRingSize / 2 ? 1 : 0;
  };
  std::function<std::optional<LaneTable>(Crossing)> table_of_ = [](Crossing) {
    return LaneTable{.by_service_level = {0, 1}, .operational = 2};
  };
  std::size_t queries_ = 0;
};

TEST_F(LaneSurveyTest, ALoopThatTheLanesBreakIsNoFinding) {
  EXPECT_THAT(Doctor().findings, HasLoopFinding());
  EXPECT_THAT(Doctor().unchecked, HasLaneGap());

  EXPECT_EQ(Survey(), (LaneCheck{.result = kNoLoop, .lanes = 2, .pairs = 420, .examined = 420}));
  EXPECT_THAT(Doctor().findings, Not(HasLoopFinding()));
  EXPECT_THAT(Doctor().unchecked, Not(HasLaneGap()));
  EXPECT_THAT(ProblemsOfRoutes(map_, OnOneLane()), IsEmpty());
}

TEST_F(LaneSurveyTest, OneServiceLevelLeavesTheLoopAndCostsAQueryForEachOfItsTurns) {
  level_of_ = [](Path) { return 0; };
  EXPECT_EQ(Survey().result, kLoop);
  EXPECT_THAT(map_.lane_check.loop, SizeIs(kRingSize));
  EXPECT_EQ(queries_, std::size_t{kRingSize});
  EXPECT_THAT(Doctor().findings, HasLoopFinding());
  EXPECT_THAT(Doctor().unchecked, Not(HasLaneGap()));
  EXPECT_THAT(ProblemsOfRoutes(map_, OnOneLane()),
              Contains(Field(&Problem::kind, ProblemKind::kCreditLoop)));
}

TEST_F(LaneSurveyTest, ServiceLevelsThatShareALaneBreakNothing) {
  table_of_ = [](Crossing) { return LaneTable{.by_service_level = {3, 3}, .operational = 4}; };
  EXPECT_EQ(Survey().result, kLoop);
  table_of_ = [](Crossing) { return LaneTable{.by_service_level = {0, 1}, .operational = 1}; };
  EXPECT_EQ(Survey().result, kLoop);
}

TEST_F(LaneSurveyTest, FindsALoopInOneDirectionThoughTheLanesBreakTheOther) {
  for (const PortNum unprotected : {PortNum{2}, PortNum{3}}) {
    table_of_ = [&](Crossing at) {
      return LaneTable{.by_service_level = {0, at.out != unprotected}, .operational = 2};
    };
    EXPECT_EQ(Survey().result, kLoop);
    EXPECT_THAT(map_.lane_check.loop, testing::Each(Field(&PortId::port, unprotected)));
  }
}

TEST_F(LaneSurveyTest, FindsALoopThatChangesLanesOnTheWay) {
  level_of_ = [](Path) { return 0; };
  table_of_ = [&](Crossing at) {
    const auto lane = static_cast<std::uint8_t>(*map_.fabric.RowOf(at.node) % 2);
    return LaneTable{.by_service_level = {lane}, .operational = 2};
  };
  EXPECT_EQ(Survey().result, kLoop);
}

TEST_F(LaneSurveyTest, ASampleIsBoundedAndSaysSo) {
  const LaneCheck check = Survey(/*max_pairs=*/100);
  EXPECT_EQ(check.result, kNoLoop);
  EXPECT_LE(queries_, 100U + kRingSize);
  EXPECT_LE(check.examined, 100U);
  EXPECT_THAT(DescribeLaneGap(OnOneLane(), map_), Optional(HasSubstr("of 420 routes")));
  EXPECT_THAT(Doctor().unchecked, HasLaneGap());
}

TEST_F(LaneSurveyTest, ARouteWithAMissingAnswerOrALaneThatIsDownIsNotCounted) {
  const auto all_levels = level_of_;
  const Lid mute = map_.fabric.end_ports().back().lid;
  level_of_ = [&](Path path) { return path.from == mute ? std::nullopt : all_levels(path); };
  EXPECT_EQ(Survey().examined, 420U - 18);  // Two of its routes cross one cable only.

  level_of_ = [&](Path path) { return path.from == mute ? 2 : all_levels(path); };
  table_of_ = [](Crossing) { return LaneTable{.by_service_level = {0, 1, 2}, .operational = 2}; };
  EXPECT_EQ(Survey().examined, 420U - 18);
}

TEST_F(LaneSurveyTest, ASilentSaLeavesTheLoopReported) {
  level_of_ = [](Path) { return std::nullopt; };
  EXPECT_EQ(Survey(), LaneCheck());
  EXPECT_LE(queries_, 3U * kRingSize);
  EXPECT_THAT(Doctor().findings, HasLoopFinding());
  EXPECT_THAT(Doctor().unchecked, HasLaneGap());
}

}  // namespace
}  // namespace mapperd::test
