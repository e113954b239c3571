// Full discovery, on a fake fabric: fake_fabric.h says what ibsim cannot show.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <infiniband/mad.h>

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "tests/unit/discovery/fake_fabric.h"
#include "tests/unit/discovery/matchers.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

const ProbeOptions kDefaults;

TEST(DiscoverTest, FindsRandomFabrics) {
  for (int seed = 1; seed <= 30; ++seed) {
    FakeFabric fake(RandomFabric(seed, 1 + seed % 12));
    EXPECT_TRUE(Same(fake.NewProber().Discover(), fake.Truth())) << "seed " << seed;
  }
}

TEST(DiscoverTest, StartsFromASwitchToo) {
  FakeFabric fake(FatTree2(4));
  fake.origin = fake.Port("spine001", 0);
  Prober prober = fake.NewProber();
  EXPECT_TRUE(Same(prober.Discover(), fake.fabric));
  EXPECT_EQ(prober.origin(), fake.Named("spine001"));
}

TEST(DiscoverTest, FindsTwoAdaptersBackToBack) {
  FabricBuilder builder;
  const Guid a = builder.AddHost("a");
  builder.Connect(a, builder.AddHost("b"));
  FakeFabric fake(builder.Build());
  EXPECT_TRUE(Same(fake.NewProber().Discover(), fake.fabric));
}

TEST(DiscoverTest, ReadsEverySpeedAndWidthAndKeepsUnknownOnes) {
  FabricBuilder builder;
  const Guid hub = builder.AddSwitch("hub", 60);
  builder.node(hub).device_id = 0xc738;
  builder.node(hub).enhanced_port0 = true;
  for (int speed = Raw(Speed::kUnknown); speed <= Raw(Speed::kNdr); ++speed) {
    for (const int lanes : {0, 1, 2, 4, 8, 12}) {
      const Guid host = builder.AddAdapter(std::string(64, 'x'));  // With no room for a NUL.
      builder.node(host).device_id = 0x1003;
      builder.Connect(hub, host, lanes, static_cast<Speed>(speed));
    }
  }
  FakeFabric fake(builder.Build());
  EXPECT_TRUE(Same(fake.NewProber().Discover(), fake.fabric));
}

TEST(DiscoverTest, TakesASwitchsCapabilitiesFromPortZero) {
  FakeFabric fake(FatTree2(4));
  const Guid old = fake.Named("spine001");
  const Guid future = fake.Named("spine002");
  fake.tamper = [&](const Probe& probe, Payload& payload) {
    if (probe.attribute != Attribute::kPortInfo) return true;
    payload[56] = 0x40;  // XDR, where CapabilityMask2 says that the field is valid.
    if (probe.modifier == 0 && probe.reached->node == old) {
      mad_set_field(payload.data(), 0, IB_PORT_CAPMASK_F, 0);
    } else if (probe.modifier == 0 && probe.reached->node == future) {
      mad_set_field(payload.data(), 0, IB_PORT_CAPMASK_F, 0xc000);
      mad_set_field(payload.data(), 0, IB_PORT_CAPMASK2_F, 0x800);
    }
    return true;
  };
  const Fabric found = fake.NewProber().Discover().value();
  EXPECT_EQ(found.Find(fake.Port("spine001", 1))->speed, Speed::kQdr);
  EXPECT_EQ(found.Find(fake.Port("spine002", 1))->speed, Speed::kUnknown);
  EXPECT_EQ(found.Find(fake.Port("leaf001", 3))->speed, Speed::kHdr);
  EXPECT_EQ(Count(found), Count(fake.fabric));
}

TEST(DiscoverTest, AnUnassignedLidIsZero) {
  FakeFabric fake(FatTree2(4));
  fake.Edit(fake.Named("node0003"), [](Node& node) { node.ports[1].lid = Lid{0xffff}; });
  EXPECT_EQ(fake.NewProber().Discover()->Find(fake.Port("node0003", 1))->lid, Lid{0});
}

TEST(DiscoverTest, FindsTheSubnetManagers) {
  FakeFabric fake(FatTree2(4));
  using enum SubnetManager::State;
  fake.SetManagers({{fake.Named("spine002"), kStandby, 3},
                    {fake.fabric.Find(fake.origin)->guid, kMaster, 15},
                    {fake.fabric.Find(fake.Port("node0008", 1))->guid, kDiscovering, 0}});
  EXPECT_TRUE(Same(fake.NewProber().Discover(), fake.fabric));
}

TEST(DiscoverTest, KeepsToTheWindowAndCrossesEachCableAboutOnce) {
  FakeFabric fake(FatTree3(8));
  Prober prober = fake.NewProber({.window = 7});
  EXPECT_TRUE(Same(prober.Discover(), fake.fabric));
  EXPECT_EQ(fake.most_unanswered, 4) << "the rest is kept for when probes are lost";
  EXPECT_EQ(prober.probes_sent(), fake.probes.size());
  // Three for each cable, an adapter's description, and four for each switch itself.
  const FabricCounts census = Count(fake.fabric);
  EXPECT_LE(prober.probes_sent(),
            1.02 * (3 * census.links + census.adapters + 4 * census.switches));
}

TEST(DiscoverTest, NeedsTheRightMKey) {
  FakeFabric fake(FatTree2(4));
  fake.m_key = 0x1122334455667788;
  EXPECT_THAT(fake.NewProber().Discover().status().ToString(), HasSubstr("set m_key"));
  EXPECT_TRUE(Same(fake.NewProber({.m_key = fake.m_key}).Discover(), fake.fabric));
}

TEST(DiscoverTest, BeingCutOffIsAnErrorAndNotAnEmptyFabric) {
  FakeFabric fake(FatTree2(4));
  Prober prober = fake.NewProber();
  const Fabric seen = prober.Discover().value();
  fake.hung.insert(fake.Named("leaf001"));
  EXPECT_THAT(prober.Discover(seen).status().ToString(),
              HasSubstr("UNAVAILABLE: the link on fake0 port 1 is up, but nothing answers"));
  fake.Unplug(fake.origin);
  EXPECT_THAT(prober.Refresh(seen, seen.switches()).status().ToString(),
              HasSubstr("UNAVAILABLE: the link is down on fake0 port 1"));
  fake.port_failure = absl::InternalError("the adapter has gone");
  EXPECT_EQ(prober.Discover().status(), fake.port_failure);
}

TEST(DiscoverTest, DeadPortsWaitSideBySideAndSlowNothingElse) {
  FakeFabric fake(FatTree3(8));
  std::vector<Guid> dead;
  for (const EndPort& end : fake.fabric.end_ports().last(8)) dead.push_back(end.id.node);
  fake.hung = {dead.begin(), dead.end()};
  Clock::time_point last_answer;
  fake.tamper = [&](const Probe& probe, Payload&) {
    if (probe.attribute != Attribute::kNodeInfo) last_answer = fake.now;
    return true;
  };
  EXPECT_TRUE(Same(fake.NewProber().Discover(), WithoutNodes(fake.fabric, dead)));
  EXPECT_LT(last_answer.time_since_epoch(), kDefaults.timeout * 0.7);
  // Each of the 32 attempts holds a slot for its whole timeout.
  EXPECT_LT(fake.now.time_since_epoch(), 5 * kDefaults.timeout);
  EXPECT_LE(fake.most_unanswered, kDefaults.window);
}

TEST(DiscoverTest, GoesRoundACableThatDiesUnderIt) {
  FakeFabric fake(FatTree2(8));
  const Guid spine = fake.Named("spine001");
  fake.tamper = [&](const Probe& probe, Payload&) {
    if (probe.reached->node == spine && fake.loss.empty()) fake.loss[*probe.reached] = 1;
    return true;
  };
  EXPECT_TRUE(Same(fake.NewProber().Discover(), fake.fabric));
  EXPECT_THAT(fake.loss, SizeIs(1));
}

TEST(DiscoverTest, TakesLateAnswersAndIgnoresRepeatedOnes) {
  FakeFabric fake(FatTree2(4));
  fake.copies = 2;
  fake.delay[fake.Named("leaf003")] = kDefaults.timeout * 9 / 10;
  fake.delay[fake.Named("node0002")] = kDefaults.timeout / 2;
  const Guid too_late = fake.Named("node0008");
  fake.delay[too_late] = kDefaults.timeout + 1ms;
  EXPECT_TRUE(Same(fake.NewProber().Discover(), WithoutNodes(fake.fabric, {{too_late}})));
}

TEST(DiscoverTest, LossyPortsTakeNothingKnownAway) {
  FakeFabric fake(FatTree2(6));
  Prober prober = fake.NewProber();
  const Fabric seen = prober.Discover().value();
  fake.loss[fake.Port("node0007", 1)] = 0.9;
  fake.loss[fake.Port("node0008", 1)] = 1;
  fake.loss[fake.Port("leaf001", 4)] = 1;
  for (const int uplink : {4, 5, 6}) fake.loss[fake.Port("leaf005", uplink)] = 0.6;
  for (int seed = 1; seed <= 10; ++seed) {
    fake.random.seed(seed);
    EXPECT_TRUE(Same(prober.Discover(seen), seen)) << "seed " << seed;
    EXPECT_TRUE(Same(prober.Refresh(seen, seen.switches()), seen)) << "seed " << seed;
    EXPECT_THAT(prober.Audit(seen, seen.switches()).value(), IsEmpty()) << "seed " << seed;
  }
}

TEST(DiscoverTest, ASwitchThatAnswersByNoRouteAndHasNoActiveLinkIsGone) {
  FakeFabric fake(FatTree2(4));
  const Guid leaf = fake.Named("leaf003");
  for (int number = 1; number <= 4; ++number) {
    const PortId port = fake.Port("leaf003", number);
    fake.Plug(port, *fake.fabric.Find(port)->peer, PortState::kInit);
  }
  const Fabric seen = fake.fabric;
  fake.hung.insert(leaf);
  const absl::StatusOr<Fabric> found = fake.NewProber().Discover(seen);
  fake.UnplugAll(leaf);
  EXPECT_TRUE(Same(found, fake.Truth()));
}

TEST(DiscoverTest, WhatIsKnownButNotThereIsLeftOut) {
  FakeFabric fake(FatTree2(4));
  const Fabric whole = fake.fabric;
  fake.UnplugAll(fake.Named("leaf002"));
  const Fabric remembered = Remember(whole, fake.Truth(), Time{1s}, 1h);
  for (const Fabric& known : {whole, remembered, FatTree3(4), RandomFabric(1, 9)}) {
    EXPECT_TRUE(Same(fake.NewProber().Discover(known), fake.Truth()));
  }
  fake.fabric = whole;
  EXPECT_TRUE(Same(fake.NewProber().Discover(remembered), whole));
}

// A swap shows each GUID at two places, and sends the probes for one switch to the other.
TEST(DiscoverTest, CablesSwappedAtAnyMomentAreNoDuplicatesAndLeaveNothingWrong) {
  const Fabric tree = FatTree2(4);
  for (std::size_t moment = 1; moment < 90; ++moment) {
    SCOPED_TRACE(moment);
    FakeFabric fake(tree);
    const PortId a = fake.Port("leaf001", 3);
    const PortId b = fake.Port("leaf001", 4);
    fake.tamper = [&](const Probe&, Payload&) {
      if (fake.probes.size() != moment) return true;
      fake.Unplug(a);
      fake.Unplug(b);
      fake.Plug(a, *tree.Find(b)->peer);
      fake.Plug(b, *tree.Find(a)->peer);
      return true;
    };
    Prober prober = fake.NewProber();
    const absl::StatusOr<Fabric> found = prober.Discover();
    // Only a swap during the final recheck of the routes is too late to be seen.
    const bool too_late = moment + tree.switches().size() > fake.probes.size();
    EXPECT_TRUE(Same(found, too_late && found.value() == tree ? tree : fake.Truth()));
    EXPECT_THAT(prober.duplicates(), IsEmpty());
  }
}

TEST(DiscoverTest, AHostMovedAfterItWasSeenIsFoundAtItsNewPlace) {
  FakeFabric fake(FatTree3(4));
  const PortId host = fake.Port("node0002", 1);
  const PortId place = fake.Port("leaf008", 1);
  fake.Unplug(place);
  fake.tamper = [&](const Probe& probe, Payload&) {
    if (probe.reached->node == fake.Named("core001") && !fake.fabric.Find(place)->peer) {
      fake.Unplug(host);
      fake.Plug(host, place);
    }
    return true;
  };
  Prober prober = fake.NewProber();
  const absl::StatusOr<Fabric> found = prober.Discover();
  EXPECT_TRUE(Same(found, fake.Truth()));
  EXPECT_EQ(found->Find(host)->peer, place);
  EXPECT_THAT(prober.duplicates(), IsEmpty());
}

TEST(DiscoverTest, OfTwoAdaptersWithOneGuidTheKnownOneStays) {
  FakeFabric fake(FatTree2(4));
  const Guid first = fake.Named("node0008");
  const Guid second = fake.Named("node0002");  // Nearer, so it is met first.
  const Fabric known = WithoutNodes(fake.fabric, {{second}});
  fake.poses_as[second] = first;
  Prober prober = fake.NewProber();
  EXPECT_TRUE(Same(prober.Discover(known), known));
  EXPECT_THAT(prober.duplicates(), ElementsAre(Duplicate{first, fake.Port("leaf001", 2)}));
  EXPECT_TRUE(Same(prober.Refresh(known, known.switches()), known));

  fake.UnplugAll(second);
  EXPECT_TRUE(Same(prober.Refresh(known, known.switches()), known));
  EXPECT_THAT(prober.duplicates(), IsEmpty());
}

TEST(DiscoverTest, TwoSwitchesWithOneGuidAreNotBlended) {
  FakeFabric fake(FatTree2(6));
  const Guid first = fake.Named("leaf003");
  const Guid second = fake.Named("leaf005");
  // Each spine meets another of the two first.
  fake.Unplug(fake.Port("leaf003", 5));
  fake.Unplug(fake.Port("leaf005", 5));
  fake.Plug(fake.Port("leaf003", 5), fake.Port("spine002", 5));
  fake.Plug(fake.Port("leaf005", 5), fake.Port("spine002", 3));
  fake.poses_as[second] = first;
  fake.Edit(second, [&](Node& node) { node.ports[0].guid = node.system_image = first; });
  Prober prober = fake.NewProber();
  const absl::StatusOr<Fabric> found = prober.Discover();
  fake.UnplugAll(second);
  EXPECT_TRUE(Same(found, fake.Truth()));
  EXPECT_THAT(prober.duplicates(), SizeIs(3));
}

TEST(DiscoverTest, LeavesOutANodeWithImpossibleNodeInfo) {
  for (const auto& lie : {std::pair(IB_NODE_NPORTS_F, 0),
                          {IB_NODE_NPORTS_F, 255},
                          {IB_NODE_LOCAL_PORT_F, 9},
                          {IB_NODE_LOCAL_PORT_F, 0},
                          {IB_NODE_TYPE_F, 7}}) {
    FakeFabric fake(FatTree2(4));
    const Guid odd = fake.Named("node0005");
    fake.tamper = [&](const Probe& probe, Payload& payload) {
      if (probe.reached->node == odd) mad_set_field(payload.data(), 0, lie.first, lie.second);
      return true;
    };
    EXPECT_TRUE(Same(fake.NewProber().Discover(), WithoutNodes(fake.fabric, {{odd}})));
  }
}

TEST(DiscoverTest, StopsAtTheLongestDirectedRoute) {
  FabricBuilder builder;
  Guid last = builder.AddHost("origin");
  for (int hop = 1; hop <= 70; ++hop) {
    const Guid next = builder.AddSwitch("link", 2);
    builder.Connect(std::exchange(last, next), next);
  }
  FakeFabric fake(builder.Build());
  EXPECT_EQ(Count(fake.NewProber().Discover().value()).switches, 63);
}

TEST(DiscoverTest, CanBeInterrupted) {
  FakeFabric fake(FatTree3(8));
  Prober prober = fake.NewProber();
  EXPECT_EQ(prober.Discover({}, [&] { return fake.probes.size() >= 100; }).status().code(),
            absl::StatusCode::kCancelled);
  EXPECT_LT(prober.probes_sent(), 100 + kDefaults.window);
  EXPECT_TRUE(Same(prober.Discover(), fake.fabric));
  EXPECT_EQ(fake.most_unanswered, kDefaults.window / 2);
}

}  // namespace
}  // namespace mapperd::test
