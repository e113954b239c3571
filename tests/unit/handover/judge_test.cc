#include "core/handover/judge.h"

#include <functional>

#include "core/handover/engine_settings.h"
#include "core/routing/router.h"
#include "core/verify/verifier.h"
#include "gmock/gmock.h"
#include "tests/unit/handover/shortest_routes.h"

namespace mapperd::test {
namespace {

class JudgeTest : public testing::Test {
 protected:
  // "refuse: lanes, chips; warning: ...; unchecked: ...", without the empty parts.
  std::string Verdict() const {
    const HandoverVerdict verdict = JudgeHandover(fabric_, facts_);
    std::string text(ToString(verdict.action));
    const auto add = [&](std::string_view heading, const auto& items) {
      for (const auto& item : items) {
        text += fmt::format("{}{}", std::exchange(heading, ", "), ToString(item.check));
      }
    };
    add(": ", verdict.obstacles);
    add("; warning: ", verdict.warnings);
    add("; unchecked: ", verdict.unchecked);
    return text;
  }

  void EditNodes(NodeKind kind, const std::function<void(Node&)>& edit) {
    std::vector<Node> nodes(fabric_.nodes().begin(), fabric_.nodes().end());
    edit(*std::ranges::find(nodes, kind, &Node::kind));
    fabric_ = Fabric(std::move(nodes));
  }
  void SetSwitchChip(std::uint16_t device_id) {
    EditNodes(NodeKind::kSwitch, [&](Node& node) {
      node.vendor_id = 0x2c9;
      node.device_id = device_id;
    });
  }
  void UseRoutesWithALoop(LaneCheck::Result lanes) {
    facts_.tables = Verify(fabric_, RingWithShortestRoutes(5).routing.routes);
    facts_.lanes.result = lanes;
  }
  void LoadPlugin(const std::string& old_engine, bool may_need_lanes = false) {
    facts_.plugin = {"OpenSM 3.3.23", old_engine, may_need_lanes};
  }

  Fabric fabric_ = RingOfSwitches(5);
  HandoverFacts facts_{.tables = Verify(fabric_, RouteFabric(fabric_).routes),
                       .opensm_version = "OpenSM 3.3.23",
                       .other_subnets = std::vector<Guid>()};
};

TEST_F(JudgeTest, SafeRoutesAreKeptWhicheverEngineMadeThem) {
  EXPECT_EQ(Verdict(), "keep-routes");
  LoadPlugin("dfsssp");
  EXPECT_EQ(Verdict(), "keep-routes");
}

TEST_F(JudgeTest, RoutesThatNeedLanesAreRefusedOrReplacedButNeverKept) {
  UseRoutesWithALoop(LaneCheck::Result::kNoLoop);
  EXPECT_EQ(Verdict(), "refuse: lanes");
  for (const char* engine : {"dfsssp", "lash", "nue", "torus-2QoS"}) {
    LoadPlugin(engine, /*may_need_lanes=*/true);
    EXPECT_EQ(Verdict(), "refuse: lanes") << engine;
  }
  // The plug-in has seen no sign of lanes, and the settings do not name the engine that ran.
  for (const char* engine : {"", "minhop"}) {
    LoadPlugin(engine);
    EXPECT_EQ(Verdict(), "replace-routes; warning: lanes") << engine;
  }
}

TEST_F(JudgeTest, ALoopIsKeptOnlyOnEvidenceThatNoLaneBreaksIt) {
  UseRoutesWithALoop(LaneCheck::Result::kNotExamined);
  EXPECT_EQ(Verdict(), "refuse: lanes; unchecked: lanes");
  facts_.plugin = OpenSmFacts();  // Of an older release.
  EXPECT_EQ(Verdict(), "replace-routes; warning: lanes; unchecked: lanes");
  LoadPlugin("minhop", /*may_need_lanes=*/true);
  EXPECT_EQ(Verdict(), "replace-routes; warning: lanes; unchecked: lanes");
  facts_.lanes.result = LaneCheck::Result::kLoop;
  EXPECT_EQ(Verdict(), "keep-routes; warning: lanes");
  facts_.lanes = {};
  LoadPlugin("minhop", /*may_need_lanes=*/false);
  EXPECT_EQ(Verdict(), "keep-routes; warning: lanes");
}

TEST_F(JudgeTest, AdaptiveRoutingIsRefusedUnlessAllowedAndWritable) {
  LoadPlugin("ftree");
  EditNodes(NodeKind::kSwitch, [](Node& node) { node.adaptive = true; });
  EXPECT_EQ(Verdict(), "refuse: adaptive-routing");
  facts_.take_over_adaptive = true;
  EXPECT_EQ(Verdict(), "keep-routes; warning: adaptive-routing");
  EditNodes(NodeKind::kSwitch, [](Node& node) { node.rejects_lft_writes = true; });
  EXPECT_EQ(Verdict(), "refuse: adaptive-routing");
}

TEST_F(JudgeTest, ChipsAreJudgedByOpenSmsVersion) {
  const struct {
    std::uint16_t chip;
    const char* version;
    bool is_refused;
  } kCases[] = {{0xd2f0, "OpenSM 3.3.23", false},
                {0xd2f2, "OpenSM 3.3.23", true},
                {0xd2f2, "3.3.24_fa74b98", true},
                {0xd2f2, "", true},
                {0xd2f2, "OpenSM 3.3.25", false},
                {0xd2f4, "OpenSM 3.3.25", true},
                {0xd2f4, "OpenSM 5.21.0.MLNX20241126", false}};
  for (const auto& [chip, version, is_refused] : kCases) {
    SetSwitchChip(chip);
    facts_.opensm_version = version;
    EXPECT_EQ(Verdict(), is_refused ? "refuse: chips" : "keep-routes") << chip << " " << version;
  }
}

TEST_F(JudgeTest, NdrLinksAndVirtualPortsAreRefusedUnlessAllowedOrNothingWorks) {
  EditNodes(NodeKind::kAdapter, [](Node& node) {
    node.ports[1].speed = Speed::kNdr;
    node.ports[1].virtual_ports = true;
  });
  LoadPlugin("updn");
  EXPECT_EQ(Verdict(), "refuse: virtual-ports, chips");
  facts_.take_over_unsupported = true;
  EXPECT_EQ(Verdict(), "keep-routes; warning: virtual-ports, chips");
  facts_.take_over_unsupported = false;
  facts_.tables = Verify(fabric_, Align({}, fabric_));
  EXPECT_EQ(Verdict(), "route-from-scratch; warning: virtual-ports, chips");
}

TEST_F(JudgeTest, AnOpenSmThatHasTakenOurRoutesIsNeverRefused) {
  SetSwitchChip(0xd2f2);
  LoadPlugin("ftree");
  facts_.plugin->has_taken_routes = true;
  EXPECT_EQ(Verdict(), "keep-routes; warning: chips");
}

TEST_F(JudgeTest, NoObstacleKeepsRoutesThatHaveLostTheirLanes) {
  SetSwitchChip(0xd2f2);
  UseRoutesWithALoop(LaneCheck::Result::kNoLoop);
  LoadPlugin("");
  EXPECT_EQ(Verdict(), "replace-routes; warning: lanes, chips");
}

TEST_F(JudgeTest, APluginThatCannotGoBackIsRefusedOnlyWhileTheRoutesWork) {
  EditNodes(NodeKind::kSwitch, [](Node& node) { node.adaptive = true; });
  facts_.plugin = OpenSmFacts();  // Of an older release.
  EXPECT_EQ(Verdict(), "refuse: adaptive-routing");
  facts_.tables->hosts.unreachable = 1;
  EXPECT_EQ(Verdict(), "keep-routes; warning: adaptive-routing");
  // The draft that takes over is judged after its repair.
  facts_.must_route = JudgeHandover(fabric_, facts_).must_route;
  facts_.tables->hosts.unreachable = 0;
  EXPECT_EQ(Verdict(), "keep-routes; warning: adaptive-routing");
}

TEST_F(JudgeTest, OtherSubnetsStandInTheWay) {
  facts_.other_subnets = {Guid{7}};
  EXPECT_EQ(Verdict(), "refuse: other-subnets");
}

TEST_F(JudgeTest, WhatIsUnknownIsListed) {
  SetSwitchChip(0);
  facts_ = {.is_discovered = false, .knows_virtual_ports = false};
  EXPECT_EQ(Verdict(),
            "unknown; unchecked: tables, adaptive-routing, virtual-ports, chips, other-subnets");
}

TEST(OldEnginesTest, ComeFromTheListInUseOrElseFromAnOverriddenLine) {
  EXPECT_EQ(FindOldEngines("mapperd,ftree, updn", "routing_engine lash\n"),
            (OldEngines{{"ftree", "updn"}}));
  EXPECT_EQ(FindOldEngines("mapperd,no_fallback",
                           "routing_engine ftree\n"
                           "\trouting_engine  dfsssp,no_fallback # since May\r\n"
                           "#routing_engine lash\n"
                           "routing_engine mapperd,no_fallback"),
            (OldEngines{{"dfsssp"}, true}));
  EXPECT_EQ(FindOldEngines("mapperd", "routing_engine (null)\nrouting_engine mapperd\n"),
            OldEngines());
}

TEST(OldEnginesTest, RoutesThatMayNeedLanesAreLikelyFromTheEngineWithLanes) {
  const OldEngines engines{{"ftree", "dfsssp"}};
  EXPECT_EQ(LikelyEngine(engines, /*may_need_lanes=*/false), "ftree");
  EXPECT_EQ(LikelyEngine(engines, /*may_need_lanes=*/true), "dfsssp");
  EXPECT_EQ(LikelyEngine({}, /*may_need_lanes=*/true), "");
}

}  // namespace
}  // namespace mapperd::test
