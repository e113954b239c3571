// The plug-in's multicast logic, against switches whose MFT writes land in a random order.

#include "mapperd/opensm/logic/multicast.h"

#include <random>

#include "core/commit/safe_multicast.h"
#include "core/commit/safe_waves.h"
#include "core/fabric/pruning.h"
#include "core/routing/router.h"
#include "core/routing/up_down_order.h"
#include "gtest/gtest.h"
#include "mapperd/opensm/protocol/multicast_codec.h"
#include "proto/opensm.pb.h"
#include "tests/support/flat_torus.h"
#include "tests/support/mfts.h"
#include "tools/sim/faults.h"

namespace mapperd::opensm {
namespace {

using namespace test;

// Has groups 0 to 7, all in the first MFT block. After each write that lands, it checks the MFTs
// together with `lfts`.
class FakeMulticastSubnet final : public MulticastSubnet {
 public:
  using Groups = std::array<GroupPorts, kMulticastTrees>;
  static Lid MlidOf(std::size_t group) { return static_cast<Lid>(kMaxLid + 1 + group); }

  Clock::time_point Now() const override { return now; }
  void Warn(const std::string&) const override {}
  std::vector<Guid> Switches() const override {
    return {known.switches().begin(), known.switches().end()};
  }
  Map Cabling() const override { return {.fabric = known}; }
  std::vector<PortId> MembersOf(Lid mlid) const override {
    return {members[GroupOf(mlid)].begin(), members[GroupOf(mlid)].end()};
  }
  void ClearGroup(Lid mlid, Guid node) override {
    std::erase_if(copy[GroupOf(mlid)], [&](const PortId& port) { return port.node == node; });
  }
  void AddPort(Lid mlid, PortId port) override { copy[GroupOf(mlid)].insert(port); }
  bool WriteBlock(MftBlock block, const DirectedRoute*) override {
    in_flight_[block.node] = copy;
    ++writes;
    return true;
  }
  bool IsAboveTop(MftBlock) const override { return false; }
  void RequestMftUpdate() override {}
  std::set<MftBlock> Await(std::set<MftBlock> blocks, std::chrono::milliseconds timeout) override {
    if (!blocks.empty() && timeout.count() > 0) LandWrites();
    std::erase_if(blocks, [&](const MftBlock& block) { return !in_flight_.contains(block.node); });
    return blocks;
  }

  void LandWrites() {
    std::vector<Guid> nodes;
    for (const auto& [node, groups] : in_flight_) {
      if (node != silent) nodes.push_back(node);
    }
    std::ranges::shuffle(nodes, random_);
    for (const Guid node : nodes) {
      const auto is_here = [&](const PortId& port) { return port.node == node; };
      for (std::size_t i = 0; i < mfts.size(); ++i) {
        std::erase_if(mfts[i], is_here);
        std::ranges::copy_if(in_flight_[node][i], std::inserter(mfts[i], mfts[i].end()), is_here);
      }
      in_flight_.erase(node);
      CheckForLoops();
    }
  }
  void CheckForLoops() { unsafe_states += HaveCreditLoop(fabric, Align(lfts, fabric), mfts); }

  Fabric fabric;  // As it is, with what has gone remembered.
  Fabric known;   // As OpenSM last saw it.
  Routes lfts;
  Groups members;
  Groups copy;  // OpenSM's.
  Groups mfts;  // The switches'.
  std::optional<Guid> silent;
  Clock::time_point now;
  int writes = 0;
  int unsafe_states = 0;

 private:
  static std::size_t GroupOf(Lid mlid) { return Raw(mlid) - Raw(MlidOf(0)); }

  std::map<Guid, Groups> in_flight_;
  std::mt19937_64 random_{1};
};

class PluginMulticastTest : public testing::Test {
 protected:
  // Every host joins every group.
  void BringUp(const Fabric& fabric, bool sends_trees = true) {
    subnet_.fabric = subnet_.known = fabric;
    multicast_.Reset();
    subnet_.members.fill(PortsOfHosts(fabric));
    map_ = RoutedMap(fabric);
    Install(map_, sends_trees);
    Sweep(fabric);
  }

  // Does what the installer and the plug-in do. Returns the switches that failed.
  std::set<Guid> Install(const Map& map, bool sends_trees = true) {
    map_ = map;
    subnet_.fabric = map.fabric;
    Verifier verifier;
    Waves waves = *PlanSafeWaves(verifier, Align(subnet_.lfts, map.fabric), map);
    pauses_ += waves.multicast.pauses;
    if (waves.states.empty()) waves.states.push_back(map.routing.routes);
    for (const Routes& state : waves.states) {
      ToPlugin::Wave wave;
      if (sends_trees) {
        Pack(waves.multicast.ForWave(&state == &waves.states.back()), *wave.mutable_multicast());
      }
      if (std::set<Guid> failed = WriteWave(wave, state); !failed.empty()) return failed;
    }
    return {};
  }

  std::set<Guid> WriteWave(const ToPlugin::Wave& wave, const Routes& routes,
                           bool all_written = true) {
    SwitchPaths paths;
    for (const Guid node : subnet_.fabric.switches()) paths[node] = {};
    if (skipped_) paths.erase(*skipped_);
    const int earlier = subnet_.writes;
    multicast_.BeforeWave(wave, {subnet_.lfts, routes, {}, {}, &paths});
    writes_before_lfts_ += subnet_.writes - earlier;
    subnet_.lfts = routes;
    subnet_.CheckForLoops();
    std::set<Guid> failed = multicast_.AfterWave({routes, routes, {}, {}, &paths}, all_written);
    subnet_.LandWrites();
    return failed;
  }

  LftChange Lfts() const { return {subnet_.lfts, subnet_.lfts}; }

  static std::vector<SwitchLink> LinksOf(const Fabric& fabric) {
    std::vector<SwitchLink> links;
    for (const PortId end : SwitchCables(fabric))
      links.push_back({end, *fabric.Find(end)->peer, true});
    return links;
  }

  void Sweep(const Fabric& seen) {
    subnet_.known = seen;
    multicast_.OnTablesWritten(Lfts(), LinksOf(seen));
    subnet_.LandWrites();
    BuildGroups();
  }

  // As OpenSM does after a join or a leave.
  void BuildGroups() {
    for (std::size_t i = 0; i < kMulticastTrees; ++i) {
      subnet_.copy[i].clear();
      multicast_.BuildGroup(FakeMulticastSubnet::MlidOf(i));
    }
    subnet_.LandWrites();
    for (const Guid node : subnet_.Switches()) subnet_.WriteBlock({node, 0}, nullptr);
    subnet_.LandWrites();
  }

  bool AllGroupsDeliver() const {
    for (std::size_t i = 0; i < kMulticastTrees; ++i) {
      if (!DeliversToAll(subnet_.fabric, subnet_.mfts[i], subnet_.members[i])) return false;
    }
    return true;
  }

  FakeMulticastSubnet subnet_;
  Multicast multicast_{subnet_};
  Map map_;
  std::optional<Guid> skipped_;  // The daemon sends no path to this switch.
  int pauses_ = 0;
  int writes_before_lfts_ = 0;
};

TEST_F(PluginMulticastTest, NoOrderOfWritesMakesALoopAndGroupsAreRepairedBeforeTheSweep) {
  const Fabric whole = FlatTorus(4, 4);
  BringUp(whole);
  EXPECT_TRUE(AllGroupsDeliver());
  const std::vector<PortId> cables = SwitchCables(whole);
  for (std::size_t i = 0; i < cables.size(); i += 5) {
    const Fabric cut = WithoutLinks(whole, std::array{cables[i]});
    Install(Repaired(map_, cut));
    EXPECT_TRUE(AllGroupsDeliver()) << "cable " << i;
    Sweep(cut);
    Sweep(whole);
    Install(Repaired(map_, whole));
    EXPECT_TRUE(AllGroupsDeliver()) << "cable " << i;
  }
  for (const routing::UpDownOrder& order : routing::ProposeOrders(routing::Graph(whole), {}, 4)) {
    Map reordered = map_;
    reordered.routing = RouteInOrder(whole, routing::GuidsOf(whole, order));
    Install(reordered);
    EXPECT_TRUE(AllGroupsDeliver());
  }
  EXPECT_GT(pauses_, 0);
  EXPECT_EQ(subnet_.unsafe_states, 0);
}

TEST_F(PluginMulticastTest, ARepairOfAFatTreeWaitsForNoMftWrite) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  Install(Repaired(map_, WithoutLinks(whole, std::array{SwitchCables(whole).back()})));
  EXPECT_EQ(writes_before_lfts_, 0);
  EXPECT_TRUE(AllGroupsDeliver());
}

TEST_F(PluginMulticastTest, AGroupUsesOnlyTheLinksBetweenItsMembers) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  const GroupPorts hosts = PortsOfHosts(whole);
  const std::vector<PortId> host(hosts.begin(), hosts.end());  // Three on each leaf.
  const GroupPorts everyone = subnet_.mfts[3];
  subnet_.members[0] = {host[9]};
  subnet_.members[1] = {host[9], host[10]};
  subnet_.members[2] = {host[9], host[12]};
  subnet_.members[3].erase(host[9]);
  BuildGroups();
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_EQ(subnet_.mfts[0], GroupPorts());
  EXPECT_EQ(subnet_.mfts[1], subnet_.members[1]);
  EXPECT_EQ(subnet_.mfts[2].size(), 6U) << "two ports on each leaf and on one spine";
  subnet_.mfts[3].insert(host[9]);
  EXPECT_EQ(subnet_.mfts[3], everyone);
}

TEST_F(PluginMulticastTest, NoUplinkIsAddedWhileASilentSwitchMayHoldAnOldOne) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  Map held = map_;
  held.holds = {{.link = SwitchCables(whole).back()}};
  subnet_.silent = held.holds[0].link.node;
  const FakeMulticastSubnet::Groups before = subnet_.mfts;
  EXPECT_EQ(Install(held), std::set{*subnet_.silent});
  skipped_ = subnet_.silent;
  EXPECT_EQ(Install(held), std::set<Guid>());
  for (std::size_t i = 0; i < kMulticastTrees; ++i) {
    EXPECT_TRUE(std::ranges::includes(before[i], subnet_.mfts[i]));
  }
  skipped_ = subnet_.silent = std::nullopt;
  EXPECT_EQ(Install(held), std::set<Guid>());
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_EQ(subnet_.unsafe_states, 0);
}

TEST_F(PluginMulticastTest, APauseEndsIfTheDaemonIsLostOrAWriteFails) {
  const Fabric whole = FlatTorus(4, 4);
  BringUp(whole);
  ToPlugin::Wave pausing;
  Pack(MulticastPlan{.pauses = true}, *pausing.mutable_multicast());
  WriteWave(pausing, map_.routing.routes);
  EXPECT_FALSE(AllGroupsDeliver());
  multicast_.OnDaemonLost(Lfts());
  subnet_.LandWrites();
  EXPECT_TRUE(AllGroupsDeliver());

  WriteWave(pausing, map_.routing.routes, /*all_written=*/false);
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_EQ(subnet_.unsafe_states, 0);
}

TEST_F(PluginMulticastTest, ASwitchThatStaysUnreadPausesMulticastOnlyForATime) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  const std::vector<Guid> unread = {whole.switches()[0]};
  const auto sweep = [&] {
    multicast_.OnTablesWritten({subnet_.lfts, subnet_.lfts, unread}, LinksOf(whole));
    BuildGroups();
  };
  multicast_.OnUnknownSwitches(whole.switches(), LinksOf(whole));
  sweep();
  EXPECT_FALSE(AllGroupsDeliver());
  EXPECT_TRUE(multicast_.WantsSweep());

  ToPlugin::Wave rewrite;  // It has no trees, and must not prolong the pause.
  rewrite.set_position(ToPlugin::Wave::POSITION_INNER);
  multicast_.BeforeWave(rewrite, {subnet_.lfts, subnet_.lfts, unread});
  subnet_.now += std::chrono::seconds(10);
  sweep();
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_FALSE(multicast_.WantsSweep());

  const Routes changed = Apply(subnet_.lfts, std::array{Write{0, 1, kNoRoute}});
  ASSERT_NE(changed, subnet_.lfts);
  multicast_.BeforeWave(rewrite, {subnet_.lfts, changed, unread});
  subnet_.LandWrites();
  EXPECT_TRUE(AllGroupsDeliver()) << "nor does a rewrite start the pause again";
}

TEST_F(PluginMulticastTest, ASubnetWithNoSwitchWantsNoFurtherSweep) {
  multicast_.Reset();
  multicast_.OnTablesWritten(Lfts(), {});
  EXPECT_FALSE(multicast_.WantsSweep());
}

TEST_F(PluginMulticastTest, WithADaemonThatSendsNoTreesItFitsItsOwn) {
  const Fabric whole = FlatTorus(4, 4);
  BringUp(whole, /*sends_trees=*/false);
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_EQ(subnet_.unsafe_states, 0);
  const Fabric cut = WithoutLinks(whole, std::array{SwitchCables(whole)[7]});
  Install(Repaired(map_, cut), /*sends_trees=*/false);
  Sweep(cut);
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_FALSE(HaveCreditLoop(map_.fabric, map_.routing.routes, subnet_.mfts));
}

TEST_F(PluginMulticastTest, WithNoDaemonASweepRepairsTheTrees) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  multicast_.OnDaemonLost(Lfts());
  const FakeMulticastSubnet::Groups before = subnet_.mfts;
  Sweep(whole);
  EXPECT_EQ(subnet_.mfts, before);

  subnet_.fabric = WithoutLinks(whole, std::array{SwitchCables(whole).back()});
  ASSERT_FALSE(AllGroupsDeliver());
  Sweep(subnet_.fabric);
  EXPECT_TRUE(AllGroupsDeliver());
  EXPECT_EQ(subnet_.unsafe_states, 0);
}

TEST_F(PluginMulticastTest, ANewMasterOverwritesAnEarlierTreeOnEverySwitch) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  Multicast successor(subnet_);
  subnet_.copy = {};
  const GroupPorts hosts = PortsOfHosts(whole);
  subnet_.members[0] = {*hosts.begin(), *std::next(hosts.begin())};
  successor.Reset();
  successor.OnTablesWritten(Lfts(), LinksOf(whole));
  successor.BuildGroup(FakeMulticastSubnet::MlidOf(0));
  subnet_.LandWrites();
  EXPECT_EQ(subnet_.mfts, FakeMulticastSubnet::Groups());
}

TEST_F(PluginMulticastTest, AnUplinkOnACableThatTheMapHasDownIsRemovedFirstIfTheCableIsBack) {
  const Fabric whole = FatTree2(6);
  BringUp(whole);
  const PortId cable = SwitchCables(whole).back();
  const Map cut = Repaired(map_, WithoutLinks(whole, std::array{cable}));
  ToPlugin::Wave wave;
  Pack(PlanMulticast(cut), *wave.mutable_multicast());
  const int earlier = subnet_.writes;
  multicast_.BeforeWave(
      wave, {subnet_.lfts, cut.routing.routes, {}, {}, nullptr, {LinksOf(whole).back()}});
  EXPECT_GT(subnet_.writes, earlier);
  for (const GroupPorts& ports : subnet_.mfts) EXPECT_FALSE(ports.contains(cable));
}

TEST(MulticastCodecTest, KeepsAPlanAndRefusesAMalformedOne) {
  const Fabric whole = FlatTorus(3, 3);
  const MulticastPlan plan = PlanMulticast(
      Repaired(RoutedMap(whole), WithoutLinks(whole, std::array{SwitchCables(whole)[0]})));
  EXPECT_EQ(plan.down.size(), 2U);
  MulticastUpdate message;
  Pack(plan, message);
  EXPECT_EQ(Unpack(message), plan);

  const auto is_refused = [&](const auto& edit) {
    MulticastUpdate edited = message;
    edit(edited);
    return !Unpack(edited);
  };
  EXPECT_TRUE(is_refused([](MulticastUpdate& it) { it.add_uplinks(0); }));
  EXPECT_TRUE(is_refused([](MulticastUpdate& it) { it.clear_uplinks(); }));
  EXPECT_TRUE(is_refused([](MulticastUpdate& it) { it.clear_down_ports(); }));
  EXPECT_TRUE(is_refused([](MulticastUpdate& it) { it.set_switches(1, it.switches(0)); }));
  EXPECT_TRUE(is_refused([](MulticastUpdate& it) { it.set_uplinks(0, 9 << 16 | 2 << 8 | 2); }));
  EXPECT_TRUE(is_refused([](MulticastUpdate& it) {
    it.set_uplinks(0, 1 << 16 | 2 << 8 | 2);
    it.set_uplinks(1, 0 << 16 | 2 << 8 | 2);
  }));
}

}  // namespace
}  // namespace mapperd::opensm
