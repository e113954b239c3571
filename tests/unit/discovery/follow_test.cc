// Following a known fabric's changes, on a fake one: fake_fabric.h says what ibsim cannot show.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "core/fabric/generate.h"
#include "tests/unit/discovery/fake_fabric.h"
#include "tests/unit/discovery/matchers.h"

namespace mapperd::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using enum SubnetManager::State;

const auto kOverdue = Clock::duration(ProbeOptions{}.timeout) / 16;

class FollowTest : public testing::Test {
 protected:
  // Brings `seen_` up to date from these switches, and checks it against the truth.
  testing::AssertionResult Refresh(const std::vector<Guid>& switches) {
    fake_.probes.clear();
    const auto start = fake_.now;
    const absl::StatusOr<Fabric> fabric = prober_.Refresh(seen_, switches);
    took_ = fake_.now - start;
    if (fabric.ok()) seen_ = *fabric;
    return Same(fabric, fake_.Truth());
  }
  std::vector<Guid> Poll() { return prober_.Poll(seen_, seen_.switches()).value(); }
  std::vector<Guid> Audit() { return prober_.Audit(seen_, seen_.switches()).value(); }
  Guid PortGuid(std::string_view host) { return fake_.fabric.Find(fake_.Port(host, 1))->guid; }

  // Leaves have hosts on ports 1 to 3 and spines on 4 to 6. We are on leaf001.
  FakeFabric fake_{FatTree3(6)};
  Prober prober_ = fake_.NewProber();
  Fabric seen_ = prober_.Discover().value();
  Clock::duration took_{};
};

TEST_F(FollowTest, NoCutCableCostsAWaitFromEitherEnd) {
  const Fabric whole = seen_;
  for (const char* name : {"leaf001", "leaf002", "leaf018", "spine001", "spine017", "core005"}) {
    for (int number = 2; number <= 6; ++number) {
      SCOPED_TRACE(testing::Message() << name << " port " << number);
      seen_ = fake_.fabric = whole;
      fake_.Unplug(fake_.Port(name, number));
      EXPECT_TRUE(Refresh({fake_.Named(name)}));
      EXPECT_LT(took_, kOverdue);
      EXPECT_LE(fake_.probes.size(), 2 * 6 + 15);
    }
  }
}

TEST_F(FollowTest, OneLostLinkShowsThatItsWholeSwitchIsGone) {
  const Fabric whole = seen_;
  for (const char* name : {"leaf018", "spine001", "spine017", "core005"}) {
    SCOPED_TRACE(name);
    seen_ = fake_.fabric = whole;
    const Guid neighbour = whole.Find(fake_.Port(name, 6))->peer->node;
    fake_.UnplugAll(fake_.Named(name));
    EXPECT_TRUE(Refresh({neighbour}));
    EXPECT_LT(took_, 5 * kOverdue);

    fake_.fabric = whole;
    EXPECT_TRUE(Refresh({neighbour})) << "when it returns";
  }
}

TEST_F(FollowTest, FindsTheFaultThatHidesASwitch) {
  for (const int uplink : {4, 5, 6}) fake_.Unplug(fake_.Port("leaf001", uplink));
  EXPECT_TRUE(Refresh({fake_.Named("leaf018")}));
  EXPECT_EQ(Count(seen_).switches, 1);
  EXPECT_LT(took_, ProbeOptions{}.timeout);
}

TEST_F(FollowTest, SeesHostsSwappedThoughTheirPortsAreActiveAgain) {
  fake_.Unplug(fake_.Port("leaf002", 1));
  fake_.Unplug(fake_.Port("leaf018", 3));
  fake_.Plug(fake_.Port("leaf002", 1), fake_.Port("node0054", 1));
  fake_.Plug(fake_.Port("leaf018", 3), fake_.Port("node0004", 1));
  EXPECT_TRUE(Refresh({fake_.Named("leaf002")}));
}

TEST_F(FollowTest, SeesOurOwnCableMove) {
  fake_.Unplug(fake_.origin);
  fake_.Unplug(fake_.Port("leaf018", 3));
  fake_.Plug(fake_.origin, fake_.Port("leaf018", 3));
  EXPECT_TRUE(Refresh({fake_.Named("core001")}));
}

TEST_F(FollowTest, ReadsAnAdapterAgainWhenItsPortChangesState) {
  const PortId host = fake_.Port("node0005", 1);
  for (const PortState state : {PortState::kInit, PortState::kActive}) {
    fake_.Plug(host, fake_.Port("leaf002", 2), state);
    fake_.Edit(host.node, [&](Node& node) {
      node.description = ToString(state);
      node.ports[1].lid = static_cast<Lid>(state == PortState::kInit ? 0 : 999);
    });
    EXPECT_TRUE(Refresh({fake_.Named("leaf002")}));
  }
}

TEST_F(FollowTest, ASwitchWhosePortsWereSplitIsReadAnew) {
  fake_.Edit(fake_.Named("core002"), [](Node& node) { node.ports.resize(13); });
  EXPECT_TRUE(Refresh({seen_.Find(fake_.Port("core002", 2))->peer->node}));
  fake_.Edit(fake_.Named("core002"), [](Node& node) { node.ports.resize(7); });
  EXPECT_TRUE(Refresh({fake_.Named("core002")}));
}

TEST_F(FollowTest, ASilentPeerDelaysOnlyTheFirstRepairAndAuditFindsItLater) {
  const Guid leaf = fake_.Named("leaf002");
  const PortId host = fake_.Port("node0005", 1);
  fake_.Plug(host, fake_.Port("leaf002", 2), PortState::kInit);
  fake_.hung.insert(host.node);
  seen_ = prober_.Refresh(seen_, {{leaf}}).value();
  EXPECT_EQ(seen_.Find(host.node), nullptr);

  const auto start = fake_.now;
  EXPECT_TRUE(Same(prober_.Refresh(seen_, {{leaf}}), seen_));
  EXPECT_LT(fake_.now - start, 2 * kOverdue);

  fake_.hung.clear();
  EXPECT_THAT(Audit(), ElementsAre(leaf));
  EXPECT_TRUE(Refresh({leaf}));
}

TEST_F(FollowTest, PollCostsOneProbeAndReportsOnlyRealChanges) {
  fake_.probes.clear();
  EXPECT_THAT(Poll(), IsEmpty());
  EXPECT_EQ(fake_.probes.size(), seen_.switches().size());

  // With no subnet manager the bits stay set after the change has been seen.
  const PortId cut = fake_.Port("leaf001", 4);
  fake_.Unplug(cut);
  EXPECT_THAT(Poll(), UnorderedElementsAre(cut.node, seen_.Find(cut)->peer->node));
  EXPECT_TRUE(Refresh({cut.node}));
  EXPECT_THAT(Poll(), IsEmpty());
}

TEST_F(FollowTest, AuditSeesWhatNoPortStateShows) {
  const Guid leaf = fake_.Named("leaf002");
  const Guid host = fake_.Named("node0005");
  const Guid manager = PortGuid("node0005");
  const std::vector<std::pair<const char*, std::function<void()>>> changes = {
      {"a LID", [&] { fake_.Edit(host, [](Node& node) { node.ports[1].lid = Lid{999}; }); }},
      {"an LMC", [&] { fake_.Edit(host, [](Node& node) { node.ports[1].lmc = 2; }); }},
      {"a name", [&] { fake_.Edit(host, [](Node& node) { node.description = "renamed"; }); }},
      {"its own LID", [&] { fake_.Edit(leaf, [](Node& node) { node.ports[0].lid = Lid{888}; }); }},
      {"a manager starts", [&] { fake_.SetManagers({{manager, kStandby, 1}}); }},
      {"it takes over", [&] { fake_.SetManagers({{manager, kMaster, 1}}); }},
      {"it ends", [&] { fake_.SetManagers({}); }},
  };
  for (const auto& [what, change] : changes) {
    SCOPED_TRACE(what);
    change();
    EXPECT_THAT(Poll(), IsEmpty());
    EXPECT_THAT(Audit(), ElementsAre(leaf));
    EXPECT_TRUE(Refresh({leaf}));
    EXPECT_THAT(Audit(), IsEmpty());
  }
  fake_.Edit(fake_.origin.node, [](Node& node) { node.description = "ourselves"; });
  EXPECT_THAT(Audit(), ElementsAre(fake_.Named("leaf001")));
  EXPECT_TRUE(Refresh({fake_.Named("leaf001")}));
}

TEST_F(FollowTest, ReadsGivenEndPortsAgain) {
  const std::vector<Guid> ports = {PortGuid("node0001"), PortGuid("node0040"),
                                   fake_.Named("core001"), Guid{12345}};
  int lid = 900;
  for (const char* name : {"node0001", "node0040", "core001"}) {
    fake_.Edit(fake_.Named(name), [&](Node& node) {
      node.ports[node.IsSwitch() ? 0 : 1].lid = static_cast<Lid>(++lid);
      node.description += " again";
    });
  }
  fake_.probes.clear();
  EXPECT_TRUE(Same(prober_.RefreshEndPorts(seen_, ports), fake_.Truth()));
  EXPECT_LE(fake_.probes.size(), 20);
}

TEST_F(FollowTest, FollowsTheMasterAndDoesNotWaitForABusyOne) {
  for (const char* host : {"node0040", "node0001", "node0005"}) {
    fake_.SetManagers({{PortGuid(host), kMaster, 7}});
    EXPECT_THAT(prober_.ReadManagers(seen_).value(), ElementsAre(fake_.fabric.managers()[0]));
    seen_ = prober_.Discover().value();
  }
  fake_.tamper = [](const Probe& probe, Payload&) { return probe.attribute != Attribute::kSmInfo; };
  EXPECT_THAT(prober_.ReadManagers(seen_).value(), ElementsAre(fake_.fabric.managers()[0]));
  EXPECT_TRUE(Refresh({fake_.Named("leaf001"), fake_.Named("leaf002")}));
  EXPECT_LT(took_, kOverdue);
}

class TablesTest : public FollowTest {
 protected:
  TablesTest() {
    for (const Guid node : seen_.switches()) {
      std::vector<PortNum>& table = fake_.tables[node];
      table.resize(150);
      std::ranges::generate(table, [&] { return static_cast<PortNum>(fake_.random() % 7); });
    }
  }
};

TEST_F(TablesTest, ReadsUpToTheTopRoundACutCable) {
  fake_.Unplug(fake_.Port("leaf001", 4));
  const std::vector<Table> tables = prober_.ReadTables(seen_, seen_.switches());
  ASSERT_EQ(tables.size(), seen_.switches().size());
  for (const Table& table : tables) EXPECT_EQ(table, (Table{table.node, fake_.tables[table.node]}));
}

TEST_F(TablesTest, SamplesBlocks) {
  const Guid core = fake_.Named("core001");
  std::vector<PortNum> wanted = fake_.tables[core];
  std::fill_n(wanted.begin(), 128, kNoRoute);
  EXPECT_THAT(prober_.ReadTables(seen_, {{core}}, {.blocks = {2, 700}}),
              ElementsAre(Table{core, wanted}));
}

TEST_F(TablesTest, WhatWasNotReadIsIncomplete) {
  const std::vector<Guid> switches = {fake_.Named("core001"), fake_.Named("core002"), Guid{1},
                                      fake_.Named("core003")};
  const auto complete = [](bool value) { return testing::Field(&Table::complete, value); };
  fake_.hung.insert(switches[1]);
  fake_.tamper = [&](const Probe& probe, Payload&) {
    return probe.reached->node != switches[0] || probe.modifier != 1;
  };
  EXPECT_THAT(prober_.ReadTables(seen_, switches),
              ElementsAre(complete(false), complete(false), complete(false), complete(true)));
  EXPECT_THAT(prober_.ReadTables(seen_, switches, {.interrupted = [] { return true; }}),
              testing::Each(complete(false)));
}

// Each step changes a few cables, and refreshes the switches that would send a trap.
TEST(FollowPropertyTest, RefreshEqualsAFullDiscovery) {
  for (int seed = 1; seed <= 40; ++seed) {
    FakeFabric fake(RandomFabric(seed, 2 + seed % 9, 2));
    fake.random.seed(seed);
    std::vector<PortId> ports;
    for (const Node& node : fake.fabric.nodes()) {
      for (std::size_t number = 1; number < node.ports.size(); ++number) {
        ports.push_back({node.guid, static_cast<PortNum>(number)});
      }
    }
    std::erase(ports, fake.origin);
    std::erase(ports, *fake.fabric.Find(fake.origin)->peer);
    Prober prober = fake.NewProber();
    Fabric seen = prober.Discover().value();
    for (int step = 1; step <= 15; ++step) {
      fake.port_state_change.clear();
      for (auto changes = 1 + fake.random() % 3; changes > 0; --changes) {
        const PortId a = ports[fake.random() % ports.size()];
        const PortId b = ports[fake.random() % ports.size()];
        fake.Unplug(a);
        if (a == b || fake.random() % 4 == 0) continue;
        fake.Unplug(b);
        fake.Plug(a, b, fake.random() % 2 == 0 ? PortState::kInit : PortState::kActive);
      }
      const std::vector<Guid> trapping_switches(fake.port_state_change.begin(),
                                                fake.port_state_change.end());
      const absl::StatusOr<Fabric> next = prober.Refresh(seen, trapping_switches);
      ASSERT_TRUE(Same(next, fake.Truth())) << "seed " << seed << ", step " << step;
      ASSERT_TRUE(Same(prober.Discover(seen), *next)) << "seed " << seed << ", step " << step;
      seen = *next;
    }
  }
}

}  // namespace
}  // namespace mapperd::test
