// Each kind of fault is planted in a healthy fabric, beside what only looks like it.
#include "core/doctor/diagnosis.h"

#include <functional>

#include "core/commit/map_problems.h"
#include "core/fabric/generate.h"
#include "core/fabric/host_report.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;
using State = SubnetManager::State;

// ft2-32 unless a test says otherwise: leaf001 to leaf008 have hosts on ports 1 to 4, and spine001
// to spine004 on 5 to 8.
class DiagnosisTest : public testing::Test {
 protected:
  Guid Named(std::string_view name) const { return NodeCalled(map_.fabric, name).guid; }
  PortId At(std::string_view name, int port = 1) const { return {Named(name), PortNum(port)}; }
  Guid PortGuid(std::string_view host) const { return map_.fabric.Find(At(host))->guid; }

  void Edit(Guid guid, const std::function<void(Node&)>& edit) {
    std::vector<Node> nodes(map_.fabric.nodes().begin(), map_.fabric.nodes().end());
    edit(*std::ranges::find(nodes, guid, &Node::guid));
    map_.fabric = Fabric(std::move(nodes));
    map_.routing.routes = Align(map_.routing.routes, map_.fabric);
  }
  void SetRate(PortId end, int lanes, Speed speed) {
    for (const PortId id : {end, *map_.fabric.Find(end)->peer}) {
      Edit(id.node, [&](Node& node) {
        node.port(id.port).lanes = lanes;
        node.port(id.port).speed = speed;
      });
    }
  }
  void SetChip(std::string_view name, int device_id) {
    Edit(Named(name), [&](Node& node) {
      node.vendor_id = 0x2c9;
      node.device_id = device_id;
    });
  }
  void SetEntry(std::string_view at, std::string_view to, int port) {
    Routes& routes = map_.routing.routes;
    const Write write{static_cast<std::uint32_t>(*routes.IndexOf({PortGuid(to)})),
                      *map_.fabric.RowOf(Named(at)), PortNum(port)};
    routes = Apply(routes, std::array{write});
    evidence_.tables = TableSource::kMap;
  }
  void SetManagers(std::vector<SubnetManager> managers) {
    map_.epoch = Epoch{1};
    map_.fabric =
        Fabric({map_.fabric.nodes().begin(), map_.fabric.nodes().end()}, std::move(managers));
  }
  void SetAgent(const std::string& host) {
    const auto report =
        std::make_shared<HostReport>(HostReport{host, 1, {{PortGuid(host + " HCA-1")}}});
    map_.fabric =
        WithReports(map_.fabric, std::vector<std::shared_ptr<const HostReport>>{report}).value();
  }
  // The map remembers what is not in `seen`, and its routes stay.
  void Lose(const Fabric& seen) { map_.fabric = Remember(map_.fabric, seen, Time(60s), 24h); }

  // What a daemon would say of these routes must not be told a second time.
  void HearDaemonOnRoutes() {
    evidence_.problems = ProblemsOfRoutes(map_, Verify(map_.fabric, map_.routing.routes));
    ASSERT_THAT(evidence_.problems, SizeIs(1));
  }
  std::string FirstStep() const { return Diagnose(map_, evidence_).findings.at(0).next_step; }

  // "warning slow-link: ...", for each.
  std::vector<std::string> Findings() const {
    std::vector<std::string> lines;
    for (const Finding& finding : Diagnose(map_, evidence_).findings) {
      EXPECT_NE(finding.next_step, "") << finding.kind;
      lines.push_back(
          fmt::format("{} {}: {}", ToString(finding.severity), finding.kind, finding.summary));
    }
    return lines;
  }
  std::string Unchecked() const {
    std::string text;
    for (const auto& gap : Diagnose(map_, evidence_).unchecked) {
      text += gap.check + ": " + gap.reason + "\n";
    }
    return text;
  }

  Map map_ = RoutedMap(FatTree2(8));
  Evidence evidence_;
};

TEST_F(DiagnosisTest, HealthyFabricsHaveNoFindings) {
  evidence_.tables = TableSource::kMap;
  for (const char* name : {"ft2-2", "ft2-8", "ft2-72", "ft3-16", "ft3-128", "torus-108",
                           "hyperx-672", "dragonfly-6", "dragonfly-72"}) {
    map_ = RoutedMap(Generate(name).value());
    EXPECT_THAT(Findings(), IsEmpty()) << name;
  }
  FabricBuilder back_to_back;
  back_to_back.Connect(back_to_back.AddHost("a"), back_to_back.AddHost("b"));
  map_ = RoutedMap(back_to_back.Build());
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(DiagnosisTest, RoutesToSwitchesAreNotJudged) {
  Routes& routes = map_.routing.routes;
  routes.columns[*routes.IndexOf({Named("spine001")})] =
      MakeColumn(Entries(routes.switches.size(), kNoRoute));
  evidence_.tables = TableSource::kMap;
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(DiagnosisTest, LostPacketsAreToldByWhereTheyEnd) {
  SetEntry("leaf001", "node0001 HCA-1", 2);
  SetEntry("leaf002", "node0031 HCA-1", 255);
  SetEntry("leaf002", "node0032 HCA-1", 255);
  SetEntry("leaf003", "node0020 HCA-1", 99);
  HearDaemonOnRoutes();
  EXPECT_THAT(
      Findings(),
      ElementsAre(StartsWith("critical unreachable: the packets of 31 pairs of hosts are sent to "
                             "leaf001 port 2 - node0002 HCA-1 port 1, which is not the receiver"),
                  HasSubstr("8 pairs of hosts have no entry in leaf002"),
                  HasSubstr("4 pairs of hosts are sent to leaf003 port 99, which has no link")));
  EXPECT_EQ(Diagnose(map_, evidence_).host_pairs->unreachable, 31U + 8 + 4);
}

TEST_F(DiagnosisTest, AHostThatNoSwitchKnowsIsOneFinding) {
  Routes& routes = map_.routing.routes;
  routes.columns[*routes.IndexOf({PortGuid("node0032 HCA-1")})] =
      MakeColumn(Entries(routes.switches.size(), kNoRoute));
  evidence_.tables = TableSource::kMap;
  EXPECT_THAT(Findings(), ElementsAre(AllOf(HasSubstr("31 pairs of hosts have no entry in leaf008"),
                                            HasSubstr("to node0032 HCA-1 port 1"))));
}

TEST_F(DiagnosisTest, AForwardingLoopIsNotAlsoACreditLoop) {
  SetEntry("leaf001", "node0001 HCA-1", 5);
  HearDaemonOnRoutes();
  EXPECT_THAT(Findings(), ElementsAre(StartsWith(
                              "critical forwarding-loop: the packets of 31 pairs of hosts go round "
                              "leaf001 port 5 - spine001 port 1, then spine001 port 1 - leaf001")));
}

TEST_F(DiagnosisTest, RoutesThatAllGoOneWayRoundARingFormACreditLoop) {
  FabricBuilder builder;
  std::vector<Guid> ring;
  for (const char* name : {"a", "b", "c"}) {
    ring.push_back(builder.AddSwitch(name, 3));
    builder.Connect(ring.back(), builder.AddHost(fmt::format("at-{}", name)));
  }
  for (int i = 0; i < 3; ++i)
    builder.Connect({ring[i], PortNum{2}}, {ring[(i + 1) % 3], PortNum{3}});
  map_ = RoutedMap(builder.Build());
  for (const std::string at : {"a", "b", "c"}) {
    for (const std::string to : {"a", "b", "c"})
      SetEntry(at, "at-" + to + " HCA-1", at == to ? 1 : 2);
  }
  HearDaemonOnRoutes();
  EXPECT_THAT(Findings(),
              ElementsAre(AllOf(StartsWith("critical credit-loop"),
                                HasSubstr("a port 2 - b port 3, then b port 2 - c port 3, then c "
                                          "port 2 - a port 3"))));
}

TEST_F(DiagnosisTest, SmallAndUnequalMtus) {
  const auto set_mtu = [&](PortId end, int bytes) {
    Edit(end.node, [&](Node& node) { node.port(end.port).mtu = bytes; });
  };
  for (const PortId end : {At("leaf001", 1), At("node0001 HCA-1")}) set_mtu(end, 2048);
  EXPECT_THAT(Findings(), IsEmpty());
  for (const PortId end : {At("leaf001", 1), At("node0001 HCA-1")}) set_mtu(end, 256);
  set_mtu(At("leaf002", 5), 2048);
  EXPECT_THAT(Findings(),
              testing::UnorderedElementsAre(
                  "warning small-mtu: node0001 HCA-1 port 1 - leaf001 port 1 has an MTU of only "
                  "256 bytes",
                  "warning unequal-mtu: leaf002 port 5 - spine001 port 2 has an MTU of 2048 bytes "
                  "at one end and 4096 at the other"));
  EXPECT_THAT(Unchecked(), Not(HasSubstr("mtu")));
}

TEST_F(DiagnosisTest, ABlankInAnUnreadTableIsUnknown) {
  SetEntry("leaf001", "node0032 HCA-1", 255);
  map_.routing.routes.unread = {Named("leaf001")};
  HearDaemonOnRoutes();
  EXPECT_THAT(Findings(), ElementsAre("warning unknown-routes: the table of leaf001 has not been "
                                      "read whole, so the routes of 4 pairs of hosts are unknown"));
}

TEST_F(DiagnosisTest, APartitionIsNotTheRoutesFault) {
  map_ = RoutedMap(WithoutLinks(map_.fabric, std::array{At("leaf001", 5), At("leaf001", 6),
                                                        At("leaf001", 7), At("leaf001", 8)}));
  evidence_.tables = TableSource::kMap;
  EXPECT_THAT(
      Findings(),
      ElementsAre(StartsWith("critical partition: no cables join 4 host ports to the other 28")));
}

TEST_F(DiagnosisTest, AGainIsNoFindingAndIsUnknownIfSwitchesRouteAdaptively) {
  for (int host = 5; host <= 32; ++host)
    SetEntry("leaf001", fmt::format("node{:04} HCA-1", host), 5);
  EXPECT_THAT(Findings(), IsEmpty());
  const Diagnosis skewed = Diagnose(map_, evidence_);
  EXPECT_GT(skewed.gain.value().shift, 0.05);
  EXPECT_DOUBLE_EQ(skewed.balance->shift * (1 + skewed.gain->shift), 1);
  Edit(Named("leaf001"), [](Node& node) { node.adaptive = true; });
  EXPECT_FALSE(Diagnose(map_, evidence_).gain);
  EXPECT_THAT(Unchecked(), HasSubstr("approximate"));
  const Fabric seen = WithoutNodes(map_.fabric, std::array{Named("leaf001")});
  map_.fabric = Remember(map_.fabric, seen, Time{}, std::chrono::hours(1));
  EXPECT_THAT(Unchecked(), Not(HasSubstr("approximate")));
}

TEST_F(DiagnosisTest, FindsSlowAndNarrowLinks) {
  SetRate(At("leaf001", 1), 4, Speed::kEdr);
  SetRate(At("leaf002", 5), 4, Speed::kFdr);
  SetRate(At("leaf003", 6), 2, Speed::kHdr);
  Edit(Named("leaf004"), [](Node& node) { node.ports[1].lanes = 1; });
  SetRate(At("leaf005", 1), 2, Speed::kHdr);
  EXPECT_THAT(
      Findings(),
      ElementsAre(
          StartsWith("warning slow-link: leaf002 port 5 - spine001 port 2 runs at 4x FDR"),
          "warning slow-link: node0001 HCA-1 port 1 - leaf001 port 1 runs at 4x EDR, where 29 "
          "cables like it run at 4x HDR",
          StartsWith("warning narrow-link: leaf003 port 6 - spine002 port 3 runs at 2x HDR"),
          StartsWith("warning narrow-link: node0013 HCA-1 port 1 - leaf004 port 1 runs at 1x"),
          StartsWith("advice narrow-link: node0017 HCA-1 port 1 - leaf005 port 1 runs at 2x")));
}

TEST_F(DiagnosisTest, ALeafsHostsShowThatAllItsUplinksAreSlow) {
  for (int port = 5; port <= 8; ++port) SetRate(At("leaf001", port), 4, Speed::kSdr);
  EXPECT_THAT(Findings(), AllOf(SizeIs(4), Each(StartsWith("warning slow-link: leaf001 port"))));
}

TEST_F(DiagnosisTest, OlderPartsAndSplitPortsAreNotSlow) {
  for (int port = 1; port <= 8; ++port) SetRate(At("leaf001", port), 4, Speed::kFdr);
  for (const int port : {3, 4}) SetRate(At("leaf002", port), 2, Speed::kHdr);
  SetChip("leaf003", 0xd2f0);
  SetChip("node0009 HCA-1", 0x1003);
  SetRate(At("leaf003", 1), 4, Speed::kFdr);
  EXPECT_THAT(Findings(), IsEmpty());

  SetRate(At("leaf003", 1), 4, Speed::kSdr);
  EXPECT_THAT(Findings(), ElementsAre(HasSubstr("both ends are built for QDR or more")));
  SetChip("node0009 HCA-1", 0x1017);
  SetRate(At("leaf003", 1), 4, Speed::kFdr);
  EXPECT_THAT(Findings(), ElementsAre(HasSubstr("both ends are built for EDR or more")));
}

TEST_F(DiagnosisTest, AnAggregationNodeIsNoHost) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 5);
  for (const char* name : {"a", "b", "c", "d"}) builder.Connect(leaf, builder.AddHost(name));
  builder.Connect(leaf, builder.AddAdapter("Mellanox Technologies Aggregation Node"), 1,
                  Speed::kSdr);
  map_ = RoutedMap(builder.Build());
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(DiagnosisTest, FindsAnyOneCableThatATreeLacks) {
  for (const Fabric& whole : {FatTree2(4), FatTree2(8), FatTree3(4)}) {
    for (const PortId cable : SwitchCables(whole)) {
      map_ = {.fabric = WithoutLinks(whole, std::array{cable})};
      EXPECT_THAT(
          Findings(),
          ElementsAre(AllOf(
              StartsWith("warning missing-uplink: " + DisplayName(whole, cable.node) +
                         " has no cable to " + DisplayName(whole, whole.Find(cable)->peer->node)),
              HasSubstr(fmt::format("port {}", Raw(cable.port))))))
          << DisplayName(whole, cable);
    }
  }
}

TEST_F(DiagnosisTest, ALopsidedTreeLacksNothing) {
  FabricBuilder builder;
  const std::array spines = {builder.AddSwitch("s1", 36), builder.AddSwitch("s2", 36),
                             builder.AddSwitch("s3", 36)};
  int hosts = 0;
  const auto add_leaf = [&](int count, std::array<int, 3> cables) {
    const Guid leaf = builder.AddSwitch(fmt::format("leaf{}", hosts), 36);
    while (count-- > 0) builder.Connect(leaf, builder.AddHost(fmt::format("n{}", ++hosts)));
    for (int spine = 0; spine < 3; ++spine) {
      while (cables[spine]-- > 0) builder.Connect(leaf, spines[spine]);
    }
  };
  for (const auto& cables : {std::array{2, 2, 1}, {2, 1, 2}, {1, 2, 2}, {2, 2, 1}})
    add_leaf(8, cables);
  add_leaf(8, {1, 1, 1});  // More oversubscribed.
  add_leaf(2, {1, 0, 0});  // For management.
  builder.Connect(spines[0], builder.AddHost("storage"));
  builder.Connect(spines[1], spines[1]);
  map_ = RoutedMap(builder.Build());
  EXPECT_THAT(Findings(), IsEmpty());
  EXPECT_THAT(Unchecked(), Not(HasSubstr("uplinks")));
}

TEST_F(DiagnosisTest, SaysThatItCannotTellWhereMostLeavesLackAnUplink) {
  std::vector<PortId> cut(6);
  for (int leaf = 0; leaf < 6; ++leaf)
    cut[leaf] = At(fmt::format("leaf{:03}", leaf + 1), 5 + leaf % 4);
  map_ = {.fabric = WithoutLinks(map_.fabric, cut)};
  EXPECT_THAT(Unchecked(), HasSubstr("cables may be missing at 6 switches"));
}

TEST_F(DiagnosisTest, ALeafWithHalfTheHostsMayHaveHalfTheUplinks) {
  map_ = {.fabric = WithoutLinks(map_.fabric, std::array{At("leaf001", 7), At("leaf001", 8)})};
  EXPECT_THAT(Findings(), AllOf(SizeIs(2), Each(StartsWith("warning missing-uplink"))));
  map_ = {.fabric = WithoutNodes(map_.fabric,
                                 std::array{Named("node0003 HCA-1"), Named("node0004 HCA-1")})};
  EXPECT_THAT(Findings(), AllOf(SizeIs(2), Each(StartsWith("advice missing-uplink"))));
}

TEST_F(DiagnosisTest, OnlyRouteModeIsToldToDrain) {
  const Fabric whole = map_.fabric;
  for (const Fabric& seen : {WithoutLinks(whole, std::array{At("leaf001", 5)}),
                             WithoutNodes(whole, std::array{Named("spine001")})}) {
    map_ = RoutedMap(whole);
    Lose(seen);
    EXPECT_THAT(FirstStep(), HasSubstr("mapctl drain"));
    map_.mode = Mode::kObserve;
    EXPECT_THAT(FirstStep(), AllOf(HasSubstr("forget_after"), Not(HasSubstr("drain"))));
  }
}

TEST_F(DiagnosisTest, WhatIsDownIsToldOnceAndNotIfDrained) {
  Lose(WithoutLinks(WithoutNodes(map_.fabric, std::array{Named("leaf008"), Named("spine004")}),
                    std::array{At("leaf001", 5), At("leaf002", 1)}));
  EXPECT_THAT(
      Findings(),
      ElementsAre(AllOf(StartsWith("critical switch-down: leaf008"), HasSubstr("4 host ports")),
                  StartsWith("warning switch-down: spine004"),
                  "warning link-down: leaf001 port 5 - spine001 port 1 is down since 1970-01-01 "
                  "00:01:00 UTC",
                  AllOf(StartsWith("advice host-down: node0005"), HasSubstr("leaf002 port 1"))));

  map_.policy = {{At("leaf001", 5)}, {Named("leaf008"), Named("spine004")}};
  evidence_.daemons = std::vector<Evidence::Daemon>{{"node0005", true}};
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("warning link-down: node0005 HCA-1 port 1")));
}

TEST_F(DiagnosisTest, FindsLinksThatAreUpButNotSetUp) {
  Edit(Named("spine001"), [](Node& node) { node.ports[1].state = PortState::kInit; });
  Edit(Named("node0002 HCA-1"), [](Node& node) { node.ports[1].lid = {}; });
  EXPECT_THAT(Findings(),
              ElementsAre(StartsWith("warning inactive-link: leaf001 port 5 - spine001 port 1 is "
                                     "up, but in Init"),
                          HasSubstr("leaf001 port 2 is up, but the adapter has no LID")));
}

TEST_F(DiagnosisTest, FindsDuplicateAddresses) {
  const Port first = *map_.fabric.Find(At("node0001 HCA-1"));
  Edit(Named("node0002 HCA-1"), [&](Node& node) { node.ports[1].guid = first.guid; });
  Edit(Named("node0003 HCA-1"), [&](Node& node) { node.ports[1].lid = first.lid; });
  evidence_.health = Health{.duplicates = {{Named("node0009 HCA-1"), At("spine001", 9)}}};
  EXPECT_THAT(
      Findings(),
      ElementsAre(AllOf(StartsWith("critical duplicate-guid: the node behind spine001 port 9"),
                        HasSubstr("as has node0009 HCA-1 port 1 - leaf003 port 1")),
                  AllOf(StartsWith("critical duplicate-guid: node0002 HCA-1 port 1 - leaf001"),
                        HasSubstr("as has node0001")),
                  StartsWith("critical duplicate-lid: node0003 HCA-1 port 1 - leaf001 port 3")));
}

TEST_F(DiagnosisTest, TellsOfFlapsAndCountersByCable) {
  EXPECT_THAT(Unchecked(), HasSubstr("counters: a file holds no counters"));
  using enum Rise::Counter;
  evidence_.health = Health{.flaps = {{At("leaf001", 5), 3}},
                            .rises = {{At("leaf001", 1), kSymbolErrors, 2},
                                      {At("leaf002", 5), kReceiveErrors, 7},
                                      {At("leaf003", 1), kTransmitDiscards, 900},
                                      {At("spine001", 2), kSymbolErrors, 60}},
                            .ports_compared = 100,
                            .ports_watched = 128};
  EXPECT_THAT(
      Findings(),
      ElementsAre(
          StartsWith("warning flapping-link: leaf001 port 5 - spine001 port 1 went down 3 times"),
          StartsWith("warning rising-errors: leaf002 port 5 - spine001 port 2: PortRcvErrors +7 at "
                     "the first end, SymbolErrorCounter +60 at the second end"),
          StartsWith("advice rising-errors: leaf003 port 1"),
          StartsWith("advice rising-errors: leaf001 port 1")));
  EXPECT_THAT(Unchecked(), HasSubstr("28 of 128 ports have not been read twice"));
}

TEST_F(DiagnosisTest, DroppedManagementPacketsBlameNoCable) {
  evidence_.health = Health{.rises = {{At("leaf003", 5), Rise::Counter::kVl15Dropped, 900}}};
  EXPECT_THAT(Findings(), ElementsAre(AllOf(StartsWith("advice rising-errors: leaf003 port 5"),
                                            HasSubstr("VL15Dropped +900"))));
}

TEST_F(DiagnosisTest, FindsHostsWithNoNameOfTheirOwn) {
  Edit(Named("node0001 HCA-1"), [](Node& node) { node.description = "localhost \x1b[2J"; });
  Edit(Named("node0002 HCA-1"), [](Node& node) { node.description = "node0003 HCA-1"; });
  EXPECT_THAT(
      Findings(),
      ElementsAre(
          StartsWith(
              "advice unnamed-host: localhost \\x1b[2J (0x0200000200000100) port 1 - leaf001"),
          HasSubstr("(0x0200000200000200) port 1 - leaf001 port 2: another host"),
          HasSubstr("(0x0200000200000300) port 1 - leaf001 port 3: another host")));
}

TEST_F(DiagnosisTest, HostsNeedAgentsOnlyInACluster) {
  map_ = RoutedMap(FatTree2(2));
  SetAgent("node0001");
  evidence_.daemons = std::vector<Evidence::Daemon>{{"node0001", true}};
  EXPECT_THAT(Findings(), IsEmpty());
  evidence_.daemons->push_back({"login", true});
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("advice no-agent: node0002")));
  SetAgent("node0002");
  evidence_.daemons->push_back({"node0002", false});
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("warning no-agent: node0002")));
  evidence_.daemons->back().is_live = true;
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(DiagnosisTest, JudgesTheMaster) {
  SetAgent("node0001");
  const Guid one = PortGuid("node0001 HCA-1");
  const Guid two = PortGuid("node0002 HCA-1");
  SetManagers({{one, State::kStandby}});
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("critical no-master")));
  SetManagers({{one, State::kMaster}, {two, State::kMaster}});
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("critical several-masters")));
  SetManagers({{one, State::kMaster, 1}, {two, State::kStandby, 9}});
  EXPECT_THAT(Findings(), ElementsAre(HasSubstr("has not handed over to the standby on node0002")));
  SetManagers({{one, State::kMaster, 9}, {two, State::kStandby, 1}});
  EXPECT_THAT(Findings(), IsEmpty());

  evidence_.masters = {two};
  EXPECT_THAT(Findings(), ElementsAre("warning unexpected-master: the master is on node0001 HCA-1 "
                                      "(priority 9), which --master does not name"));
  evidence_.masters = {one};
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("advice unexpected-master: a standby")));
  evidence_.masters = {};
  evidence_.daemons = std::vector<Evidence::Daemon>{{"node0001", true, false}};
  EXPECT_THAT(Findings(), ElementsAre(HasSubstr("where no candidate can install")));
  map_.mode = Mode::kObserve;
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(DiagnosisTest, ReportsALackOfAMasterOnce) {
  const Guid one = PortGuid("node0001 HCA-1");
  using Managers = std::vector<SubnetManager>;
  for (const Managers& managers :
       {Managers{}, Managers{{one, State::kStandby}}, Managers{{one, State::kDiscovering}}}) {
    SetManagers(managers);
    MissingMasterDetector watch;
    watch.Problems(map_.fabric, {});
    evidence_.problems = watch.Problems(map_.fabric, MissingMasterDetector::Instant(1h));
    ASSERT_THAT(evidence_.problems, SizeIs(1));
    EXPECT_THAT(Findings(), ElementsAre(StartsWith("critical no-master")));
  }
}

TEST_F(DiagnosisTest, ClassifiesAProblemByItsKindAndNeverByItsWording) {
  evidence_.problems = {{ProblemKind::kOther, "the master has no mapperd plug-in"}};
  EXPECT_THAT(Findings(), ElementsAre("warning daemon: the master has no mapperd plug-in"));

  evidence_.problems = {
      {ProblemKind::kNoPlugin,
       "reworded",
       {SubjectOf(map_.fabric, Named("leaf001")), SubjectOf(map_.fabric, At("leaf002"))}}};
  EXPECT_THAT(Findings(), ElementsAre("critical unexpected-master: reworded"));
  const Finding finding = Diagnose(map_, evidence_).findings.at(0);
  EXPECT_THAT(finding.nodes, ElementsAre(Named("leaf001")));
  EXPECT_THAT(finding.cables, ElementsAre(At("leaf002")));
}

TEST_F(DiagnosisTest, KeepsAProblemOfTheDaemonsThatNoCheckHasFound) {
  evidence_.problems = {{ProblemKind::kStoreFailed, "the disk is full"},
                        {ProblemKind::kCreditLoop, "host routes form a credit loop"}};
  EXPECT_THAT(Findings(), ElementsAre("critical daemon: host routes form a credit loop",
                                      "warning daemon: the disk is full"));
  evidence_.problems = {
      {ProblemKind::kDuplicateGuid, "on head, the node behind a has the GUID of another"},
      {ProblemKind::kDuplicateGuid, "on head, the node behind b has the GUID of another"}};
  EXPECT_THAT(Findings(), AllOf(SizeIs(2), Each(StartsWith("critical duplicate-guid: on head"))));
}

}  // namespace
}  // namespace mapperd::test
