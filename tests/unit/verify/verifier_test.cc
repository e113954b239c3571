#include "core/verify/verifier.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/verify/scenes.h"

namespace mapperd {
namespace {

using namespace scenes;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// The spanning tree of this ring is s2 - s1 - s0 - s3.
class VerifierTest : public testing::Test {
 protected:
  Write Set(std::string_view at, std::string_view to, int port) const {
    return Entry(ring_, at, to, port);
  }
  PortId Out(std::string_view node, int port) const { return At(ring_, node, port); }
  Transition CheckWaves(const Routes& from, const std::vector<std::vector<Write>>& waves) {
    return verifier_.CheckWaves(ring_, from, waves).value();
  }

  const Fabric ring_ = Ring(4).Build();
  const Routes tree_ = SpanningTree(ring_);
  // The tree already takes two of the four clockwise turns.
  const std::vector<Write> clockwise_ = {Set("s1", "h3", 2), Set("s2", "h3", 2),
                                         Set("s2", "h0", 2)};
  const Cycle round_ = {Out("s0", 2), Out("s1", 2), Out("s2", 2), Out("s3", 2)};
  Verifier verifier_;
};

TEST_F(VerifierTest, SoundRoutesAreSafe) {
  const Report report = Verify(ring_, tree_);
  EXPECT_TRUE(report.Safe());
  EXPECT_EQ(report.hosts.connected, 4 * 3);
  EXPECT_EQ(report.others.connected, 8 * 7 - 4 * 3);
  EXPECT_THAT(Describe(ring_, report), IsEmpty());
  EXPECT_TRUE(Verify(Fabric(), Routes()).Safe());
}

TEST_F(VerifierTest, TraceListsTheHops) {
  const Route route = Trace(ring_, tree_, End(ring_, "h3"), {End(ring_, "h1").guid});
  EXPECT_EQ(route.ending, Ending::kDelivered);
  EXPECT_THAT(route.hops, ElementsAre(Hop{End(ring_, "s3").guid, PortNum{1}, PortNum{2}},
                                      Hop{End(ring_, "s0").guid, PortNum{3}, PortNum{2}},
                                      Hop{End(ring_, "s1").guid, PortNum{3}, PortNum{1}}));
}

TEST_F(VerifierTest, CatchesABlackHoleAndSaysWhy) {
  const struct {
    int entry;
    Ending ending;
    std::string why;
  } cases[] = {
      {255, Ending::kNoEntry, "s0 has no entry"},
      {4, Ending::kDeadLink, "s0 forwards to port 4, which has no link"},
      {77, Ending::kDeadLink, "s0 forwards to port 77, which does not exist"},
      {1, Ending::kWrongPort, "s0 forwards to port 1, which leads to h0 HCA-1 port 1"},
      {0, Ending::kWrongPort, "s0 forwards to port 0, which leads to the switch itself"},
  };
  for (const auto& [entry, ending, why] : cases) {
    const Report report = Verify(ring_, With(tree_, {Set("s0", "h2", entry)}));
    EXPECT_FALSE(report.Safe());
    EXPECT_THAT(report.hosts.examples,
                ElementsAre(Failure{
                    End(ring_, "h0").guid, {End(ring_, "h2").guid}, ending, Out("s0", entry)}));
    EXPECT_THAT(Describe(ring_, report),
                ElementsAre("unreachable pairs of hosts: 2 of 12",
                            "  from h0 HCA-1 port 1 to h2 HCA-1 port 1: " + why,
                            "unreachable pairs with a switch or an aggregation node: 2 of 44",
                            "  from s0 to h2 HCA-1 port 1: " + why));
  }
}

TEST_F(VerifierTest, CatchesAForwardingLoop) {
  const Report report = Verify(ring_, With(tree_, {Set("s1", "h2", 3)}));
  EXPECT_FALSE(report.Safe());
  EXPECT_EQ(report.hosts.unreachable, 3);
  EXPECT_THAT(report.loops,
              ElementsAre(ForwardingLoop{{End(ring_, "h2").guid}, {Out("s0", 2), Out("s1", 3)}}));
  EXPECT_THAT(Describe(ring_, report),
              Contains("  to h2 HCA-1 port 1: s0 port 2 -> s1 port 3 -> s0 port 2"));
}

TEST_F(VerifierTest, CatchesACreditLoopThoughEveryPacketArrives) {
  const Report report = Verify(ring_, With(tree_, clockwise_));
  EXPECT_FALSE(report.SafeForHosts());
  EXPECT_EQ(report.host_credit_loop, round_);
  EXPECT_EQ(report.credit_loop, round_);
  EXPECT_THAT(Describe(ring_, report),
              ElementsAre("credit loop among routes between hosts: s0 port 2 -> s1 port 2 -> "
                          "s2 port 2 -> s3 port 2 -> s0 port 2"));
}

TEST_F(VerifierTest, TellsFaultsInRoutesToSwitchesApart) {
  const Report report = Verify(ring_, With(tree_, {Set("s1", "s3", 2), Set("s2", "s3", 2),
                                                   Set("s2", "s0", 2), Set("s3", "s1", 255)}));
  EXPECT_TRUE(report.SafeForHosts());
  EXPECT_FALSE(report.Safe());
  EXPECT_EQ(report.others.unreachable, 2);
  EXPECT_EQ(report.credit_loop, round_);
}

TEST_F(VerifierTest, AnAbsentHostsEntriesMayDangleButNotLoop) {
  const Fabric fabric = PowerOff(ring_, Out("h2", 1).node);
  EXPECT_TRUE(Verify(fabric, tree_).Safe());
  const Report report = Verify(fabric, With(tree_, {Set("s1", "h2", 3)}));
  EXPECT_FALSE(report.Safe());
  EXPECT_EQ(report.hosts.unreachable, 0);
  EXPECT_EQ(report.looping_destinations, 1);
}

TEST_F(VerifierTest, AnAbsentSwitchsEntriesAreIgnored) {
  EXPECT_TRUE(Verify(PowerOff(ring_, Out("s2", 0).node), With(tree_, {Set("s2", "h0", 4)})).Safe());
}

TEST_F(VerifierTest, ABlankInAnUnreadTableIsUnknown) {
  Routes routes = With(tree_, {Set("s3", "h1", 255)});
  routes.unread = {End(ring_, "s3").guid};
  const Report report = Verify(ring_, routes);
  EXPECT_FALSE(report.Safe());
  EXPECT_EQ(report.hosts.unreachable, 0);
  EXPECT_EQ(report.hosts.unknown, 1);
  EXPECT_THAT(Describe(ring_, report), Contains("  from h3 HCA-1 port 1 to h1 HCA-1 port 1: the "
                                                "table of s3 could not be read"));
}

TEST_F(VerifierTest, APartitionIsReportedButIsNotTheRoutesFault) {
  const Fabric fabric = Cut(Cut(ring_, Out("s2", 2)), Out("s2", 3));
  const Report report = Verify(fabric, tree_);
  EXPECT_TRUE(report.Safe());
  EXPECT_THAT(Describe(fabric, report), ElementsAre("pairs of hosts that no cables connect: 6",
                                                    "  from h0 HCA-1 port 1 to h2 HCA-1 port 1"));
}

TEST_F(VerifierTest, AdaptersCabledBackToBackNeedNoRoutes) {
  FabricBuilder builder;
  const Guid first = builder.AddHost("a");
  builder.Connect(first, builder.AddHost("b"));
  const Fabric fabric = builder.Build();
  EXPECT_EQ(Verify(fabric, Routes()), (Report{.hosts = {.connected = 2}}));
  EXPECT_EQ(Trace(fabric, Routes(), End(fabric, "a"), {End(fabric, "b").guid}), Route{});
}

TEST_F(VerifierTest, AWaveMustBeSafeInAnyOrder) {
  const Write near = Set("s2", "h3", 2);
  const Write far = Set("s1", "h3", 2);
  const Transition ordered = CheckWaves(tree_, {{near}, {far}});
  EXPECT_TRUE(ordered.Safe());
  EXPECT_TRUE(ordered.report.Safe());
  EXPECT_EQ(ordered.routes, With(tree_, {near, far}));

  const Transition merged = CheckWaves(tree_, {{near, far}});
  EXPECT_TRUE(merged.report.Safe());
  EXPECT_FALSE(merged.AddsNoLoop());
  EXPECT_THAT(Describe(ring_, merged),
              ElementsAre("wave 1 of 1 could make a forwarding loop to h3 HCA-1 port 1: s1 port 2 "
                          "-> s2 port 3 -> s1 port 2",
                          "wave 1 of 1 could cut off pairs of hosts: 2"));
}

TEST_F(VerifierTest, OldAndNewRoutesTogetherCanCloseACreditLoop) {
  const Routes from = With(tree_, {Set("s2", "h3", 2), Set("s1", "h3", 2)});
  const Write leave = Set("s1", "h3", 3);
  const Write enter = Set("s2", "h0", 2);
  EXPECT_TRUE(CheckWaves(from, {{leave}, {enter}}).Safe());
  const Transition merged = CheckWaves(from, {{leave, enter}});
  EXPECT_TRUE(merged.report.Safe());
  EXPECT_THAT(merged.waves, ElementsAre(WaveReport{.credit_loop = round_}));
}

TEST_F(VerifierTest, AnInheritedCreditLoopMayStayButNotSpread) {
  const Routes from = With(tree_, clockwise_);
  EXPECT_TRUE(CheckWaves(from, {{Set("s2", "s3", 2)}}).Safe());
  const Transition spread = CheckWaves(
      from, {{Set("s3", "s2", 3), Set("s3", "h2", 3)}, {Set("s0", "h2", 3)}, {Set("s3", "h1", 3)}});
  EXPECT_FALSE(spread.Safe());
  EXPECT_THAT(spread.waves[2].credit_loop,
              ElementsAre(Out("s0", 3), Out("s3", 3), Out("s2", 3), Out("s1", 3)));
}

TEST_F(VerifierTest, ALoopThroughALinkInInitExcusesNoNewLoop) {
  FabricBuilder builder = Ring(4);
  builder.Connect(Out("s0", 4), Out("s2", 4));
  for (const PortId end : {Out("s0", 4), Out("s2", 4)}) {
    builder.node(end.node).port(end.port).state = PortState::kInit;
  }
  std::vector<Write> blanks;
  for (const std::string_view at : {"s0", "s1", "s2", "s3"}) {
    for (const std::string_view to : {"s0", "s1", "s2", "s3", "h0", "h1", "h2", "h3"}) {
      if (at[1] != to[1]) blanks.push_back(Set(at, to, 255));
    }
  }
  // Two loops through the new link, which between them use every clockwise channel.
  const Routes from =
      With(With(tree_, blanks),
           {Set("s0", "h2", 2), Set("s1", "h2", 2), Set("s1", "h0", 2), Set("s2", "h0", 4),
            Set("s2", "h1", 4), Set("s0", "h1", 2), Set("s2", "s0", 2), Set("s3", "s0", 2),
            Set("s3", "s2", 2), Set("s0", "s2", 4), Set("s0", "h3", 4), Set("s2", "h3", 2)});
  const std::vector<std::vector<Write>> waves = {
      {Set("s1", "s3", 2), Set("s2", "s3", 2), Set("s3", "s1", 2), Set("s0", "s1", 2)}};
  EXPECT_EQ(verifier_.CheckWaves(builder.Build(), from, waves).value().waves.at(0).credit_loop,
            round_);
}

TEST_F(VerifierTest, OnlyWorkingRoutesBetweenHostsMustNotPause) {
  EXPECT_EQ(CheckWaves(tree_, {{Set("s0", "h2", 255)}, {Set("s0", "h2", 2)}}).Dropped(), 2);
  EXPECT_TRUE(CheckWaves(tree_, {{Set("s0", "s2", 255)}, {Set("s0", "s2", 2)}}).Safe());
  EXPECT_TRUE(CheckWaves(With(tree_, {Set("s1", "h2", 4)}), {{Set("s0", "h2", 255)}}).Safe());
}

TEST_F(VerifierTest, RefusesMalformedWaves) {
  const auto error = [&](const std::vector<std::vector<Write>>& waves) {
    return verifier_.CheckWaves(ring_, tree_, waves).status();
  };
  EXPECT_EQ(error({{{0, 1}}, {{8, 0}}}),
            absl::InvalidArgumentError("wave 2 writes row 0 of column 8, which does not exist"));
  EXPECT_EQ(error({{{0, 1}, {2, 2}, {0, 1, PortNum{2}}}}),
            absl::InvalidArgumentError("wave 1 writes row 1 of column 0 twice"));
  EXPECT_EQ(verifier_.Check(ring_, tree_), Verify(ring_, tree_));
}

}  // namespace
}  // namespace mapperd
