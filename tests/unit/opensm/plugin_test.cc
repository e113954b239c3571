// The plug-in's logic, on a modelled ring of switches.

#include "gmock/gmock.h"
#include "mapperd/opensm/protocol/plugin_connection.h"
#include "mapperd/opensm/rate_limit.h"
#include "tests/unit/opensm/ring_subnet.h"

namespace mapperd::opensm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

// Routes that treat the ring as a line from switch `first` on. They leave one link unused, so they
// have no credit loop.
Routes LineRoutes(std::size_t count, std::size_t first) {
  Routes routes;
  const auto place = [&](std::size_t i) { return (i + count - first) % count; };
  for (std::size_t host = 0; host < count; ++host) {
    routes.switches.push_back(RingSubnet::SwitchGuid(host));
    routes.destinations.push_back({RingSubnet::HostGuid(host)});
    Entries entries;
    for (std::size_t i = 0; i < count; ++i) {
      entries.push_back(static_cast<PortNum>(i == host ? 3 : place(i) < place(host) ? 1 : 2));
    }
    routes.columns.push_back(MakeColumn(std::move(entries)));
  }
  return routes;
}

class PluginTest : public testing::Test {
 protected:
  static constexpr std::size_t kCount = 24;

  PluginTest() { ring_.plugin = plugin_.get(); }

  RingSubnet::ModelSwitch& At(std::size_t i) { return ring_.switches[i]; }
  void Silence(std::size_t i) { At(i).busy_until = ring_.now + 1h; }
  int Total(int RingSubnet::ModelSwitch::* counter) {
    int total = 0;
    for (RingSubnet::ModelSwitch& target : ring_.switches) total += target.*counter;
    return total;
  }
  int Reads() { return Total(&RingSubnet::ModelSwitch::reads); }
  int Writes() { return Total(&RingSubnet::ModelSwitch::writes); }

  void Connect() {
    plugin_->OnConnected();
    ToPlugin hello;
    hello.mutable_hello()->set_protocol(kProtocol);
    plugin_->OnMessage(hello);
  }

  void Serve() {
    Connect();
    ASSERT_TRUE(ring_.Sweep());
    for (RingSubnet::ModelSwitch& target : ring_.switches) target.reads = target.writes = 0;
  }

  // Sends a wave, with a path to each switch but `pathless`, and waits for the answer.
  ToDaemon::Written Write(const Routes& routes,
                          ToPlugin::Wave::Position position = ToPlugin::Wave::POSITION_LAST,
                          std::optional<std::size_t> pathless = std::nullopt) {
    ToPlugin message;
    ToPlugin::Wave& wave = *message.mutable_wave();
    wave.set_generation(generation_);
    wave.set_position(position);
    MakePatch(held_, routes, *wave.mutable_patch());
    if (!inactive_ports_.empty()) Pack(inactive_ports_, *wave.mutable_inactive_ports());
    for (std::size_t i = 0; i < kCount; ++i) {
      if (i == pathless) continue;
      ToPlugin::SwitchPath& path = *wave.add_paths();
      path.set_node(Raw(RingSubnet::SwitchGuid(i)));
      path.set_is_live(true);
    }
    plugin_->OnMessage(message);
    while (plugin_->HasWave()) ring_.Tick();
    held_ = *ApplyPatch(routes, written_.undone());
    return written_;
  }

  // Returns the held routes with other entries for every host in these switches.
  Routes ChangedAt(std::initializer_list<std::size_t> rows) {
    Routes routes = held_;
    for (Column& column : routes.columns) {
      Entries entries = *column;
      for (const std::size_t row : rows) entries[row] = static_cast<PortNum>(Raw(entries[row]) + 1);
      column = MakeColumn(std::move(entries));
    }
    return routes;
  }

  // The second half of the ring leaves, and returns with its rows of `routes` and its links in
  // Init.
  void SplitAndRejoin(const Routes& routes) {
    for (std::size_t i = kCount / 2; i < kCount; ++i) At(i).is_found = false;
    ASSERT_TRUE(ring_.Sweep());
    for (std::size_t i = kCount / 2; i < kCount; ++i) {
      At(i).is_found = true;
      ring_.Program(i, routes);
    }
    At(kCount / 2 - 1).link_is_active = At(kCount - 1).link_is_active = false;
  }
  bool IsJoined() { return At(kCount / 2 - 1).link_is_active && At(kCount - 1).link_is_active; }

  void Receive(const ToDaemon& message) {
    if (message.has_written()) written_ = message.written();
    if (message.has_unhealthy()) unhealthy_.push_back(Unpack(message.unhealthy()));
    if (message.has_held()) held_ports_ = Unpack(message.held());
    if (!message.has_snapshot()) return;
    generation_ = message.snapshot().generation();
    held_ = *ApplyPatch({}, message.snapshot().routes());
    unread_ = message.snapshot().unread_switches_size();
  }

  const Routes first_ = LineRoutes(kCount, 0);
  // Safe by themselves, but not together with the first half of first_.
  const Routes other_ = LineRoutes(kCount, 18);
  RingSubnet ring_{first_};
  const std::unique_ptr<Plugin> plugin_ =
      Plugin::Make(ring_, [this](const ToDaemon& message) { Receive(message); });
  std::vector<PortId> inactive_ports_;  // In the map of each wave.

  // What the daemon has been told.
  Routes held_;
  std::uint64_t generation_ = 0;
  int unread_ = 0;
  ToDaemon::Written written_;
  std::vector<std::vector<PortId>> unhealthy_;
  std::vector<PortId> held_ports_;
};

TEST_F(PluginTest, TakingOverReadsEachBlockOnceAndWritesNone) {
  At(3).lft[7] = PortNum{2};  // For a LID that no port has.
  Connect();
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_EQ(held_, first_);
  EXPECT_EQ(Reads(), kCount * kCount);
  EXPECT_TRUE(Write(held_).in_sync());
  EXPECT_EQ(Writes(), 0);
}

TEST_F(PluginTest, ASilentSwitchCostsEachAttemptToReadOneTimeout) {
  Connect();
  Silence(5);
  const Clock::time_point start = ring_.now;
  EXPECT_FALSE(ring_.Sweep());
  EXPECT_TRUE(ring_.is_sweep_due);
  EXPECT_FALSE(ring_.Sweep());
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_LT(ring_.now - start, 3 * RingSubnet::kTimeout + 100ms);
  EXPECT_EQ(At(5).reads, 3);
  EXPECT_EQ(Reads(), (kCount - 1) * kCount + 3);
  EXPECT_EQ(unread_, 1);
  EXPECT_EQ((*held_.columns[0])[5], kNoRoute);
}

TEST_F(PluginTest, ALiveSwitchThatCouldNotBeReadKeepsItsTableUntilAWaveReplacesIt) {
  Connect();
  Silence(5);
  while (!ring_.Sweep()) {
  }
  At(5).busy_until = {};
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_EQ(Writes(), 0);
  EXPECT_TRUE(Write(first_).in_sync());
  EXPECT_EQ(At(5).writes, kCount);
}

TEST_F(PluginTest, AReadingStopsAtAFailedCableAndGoesOnAfterTheNextDiscovery) {
  Connect();
  ring_.StartDiscovery();
  ring_.Run(20ms);
  for (std::size_t i = 2; i < kCount; ++i) Silence(i);
  const Clock::time_point cut = ring_.now;
  EXPECT_FALSE(ring_.FinishSweep());
  EXPECT_LT(ring_.now - cut, 5 * RingSubnet::kTimeout);
  for (std::size_t i = 2; i < kCount; ++i) At(i).busy_until = {};
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_EQ(held_, first_);
  EXPECT_LE(Reads(), kCount * kCount + 16);
}

TEST_F(PluginTest, AReadingYieldsToTrapsButNotForEver) {
  Connect();
  for (const bool yields : {true, true, false}) {
    ring_.StartDiscovery();
    ring_.Run(5ms);
    ring_.is_sweep_due = true;
    ring_.Run(10ms);
    EXPECT_EQ(plugin_->HoldsSweep(), !yields);
    EXPECT_EQ(ring_.FinishSweep(), !yields);
  }
  EXPECT_EQ(Reads(), kCount * kCount);
}

TEST_F(PluginTest, OnlyASwitchThatIsMetAnewIsReadAndARepairGoesFirst) {
  Serve();
  At(7).is_found = false;
  ASSERT_TRUE(ring_.Sweep());
  At(7).is_found = true;
  At(7).service_time = 20ms;
  ring_.StartDiscovery();
  EXPECT_THAT(Write(ChangedAt({2})).failed_switches(), IsEmpty());
  EXPECT_TRUE(plugin_->HoldsSweep());
  ASSERT_TRUE(ring_.FinishSweep());
  EXPECT_EQ(Reads(), kCount);
  EXPECT_EQ(At(7).reads, kCount);
  EXPECT_EQ(At(7).writes, 0);
  EXPECT_EQ(generation_, 1U);  // It held what the plug-in expected.
}

TEST_F(PluginTest, ARowThatNoWaveCouldReachIsReadRatherThanWrittenAtOnce) {
  Serve();
  Write(ChangedAt({7}), ToPlugin::Wave::POSITION_LAST, /*pathless=*/7);
  EXPECT_FALSE(Write(held_).in_sync());
  ASSERT_TRUE(ring_.is_sweep_due);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_EQ(Writes(), 0);
  EXPECT_EQ(held_, first_);
}

TEST_F(PluginTest, ASweepThatIsPastItsDiscoveryDoesNotWriteSuchARowEither) {
  Serve();
  ring_.StartDiscovery();
  Write(ChangedAt({7}), ToPlugin::Wave::POSITION_LAST, /*pathless=*/7);
  ASSERT_TRUE(ring_.FinishSweep());
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_EQ(Writes(), 0);
  EXPECT_EQ(held_, first_);
}

TEST_F(PluginTest, ASlowSwitchTakesItsBlocksAndDelaysNoOther) {
  Serve();
  At(0).service_time = 300ms;
  const Clock::time_point start = ring_.now;
  EXPECT_TRUE(Write(ChangedAt({0, 1, 2, 3, 4})).failed_switches().empty());
  EXPECT_LT(At(4).last_written - start, 50ms);
  EXPECT_EQ(At(0).writes, kCount);
}

TEST_F(PluginTest, AStalledSwitchHoldsUpOnlyTheFirstWaveAndLosesNoEntry) {
  Serve();
  At(0).busy_until = ring_.now + 5s;
  const Routes goal = ChangedAt({0, 1, 2});
  Clock::time_point start = ring_.now;
  EXPECT_THAT(Write(goal).failed_switches(), ElementsAre(Raw(RingSubnet::SwitchGuid(0))));
  EXPECT_LT(At(2).last_written - start, 50ms);
  EXPECT_EQ(At(0).writes, 1);
  EXPECT_EQ((*held_.columns[5])[0], (*first_.columns[5])[0]);

  start = ring_.now;
  for (const std::size_t row : {3, 4, 5}) Write(ChangedAt({row}));
  EXPECT_LT(ring_.now - start, 200ms);
  EXPECT_EQ(At(0).writes, 2);

  ring_.Run(5s);
  EXPECT_TRUE(Write(goal).in_sync());
  EXPECT_EQ(At(0).lft[RingSubnet::LidOf(5)], (*goal.columns[5])[0]);
}

TEST_F(PluginTest, AWaveIsGivenUpOnceSeveralSwitchesHaveFailed) {
  Serve();
  for (std::size_t i = 0; i < kCount; ++i) Silence(i);
  EXPECT_EQ(Write(ChangedAt({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})).failed_switches_size(), 8);
  EXPECT_EQ(Writes(), 8);
  EXPECT_EQ(held_, first_);
}

TEST_F(PluginTest, APartThatRejoinsStaysInInitUntilTheLastWaveOfAMap) {
  Serve();
  SplitAndRejoin(other_);
  const Clock::time_point start = ring_.now;
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_LT(ring_.now - start, 200ms);  // Hosts' links have not waited for the daemon.
  EXPECT_EQ(held_ports_.size(), 4U);
  EXPECT_EQ(Writes(), 0);

  EXPECT_FALSE(Write(first_, ToPlugin::Wave::POSITION_INNER).in_sync());
  ring_.Run(1s);
  EXPECT_FALSE(ring_.is_sweep_due);
  Write(first_);
  ring_.Tick();
  ASSERT_TRUE(ring_.is_sweep_due);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_TRUE(IsJoined());
  EXPECT_THAT(held_ports_, IsEmpty());
  EXPECT_TRUE(Write(first_).in_sync());
}

TEST_F(PluginTest, LinksOnALoopStayInInitWithoutADaemonOrWithOneThatAdoptsTheLoop) {
  Serve();
  plugin_->OnDisconnected();
  SplitAndRejoin(other_);
  ASSERT_TRUE(ring_.Sweep());
  ring_.Run(6s);
  EXPECT_FALSE(IsJoined());

  Connect();
  Write(held_);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_FALSE(IsJoined());

  Write(first_, ToPlugin::Wave::POSITION_UNKNOWN);
  ring_.Run(2s);
  ASSERT_TRUE(ring_.is_sweep_due);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_TRUE(IsJoined());
}

TEST_F(PluginTest, TablesThatFitTogetherJoinAtOnceWithoutADaemon) {
  Serve();
  plugin_->OnDisconnected();
  SplitAndRejoin(first_);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_TRUE(IsJoined());
}

TEST_F(PluginTest, APartThatHasAMasterOfItsOwnIsNeitherReadNorWritten) {
  Serve();
  SplitAndRejoin(first_);
  const int reads = Reads();
  const int writes = Writes();
  ring_.has_other_master = true;
  EXPECT_FALSE(ring_.Sweep());
  EXPECT_EQ(Reads(), reads);
  EXPECT_EQ(Writes(), writes);
  ring_.has_other_master = false;
  EXPECT_TRUE(ring_.Sweep());
  EXPECT_GT(Reads(), reads);
}

TEST_F(PluginTest, ADaemonThatDoesNotAnswerIsWaitedForABoundedTime) {
  Serve();
  SplitAndRejoin(first_);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_FALSE(IsJoined());
  ring_.Run(6s);
  ASSERT_TRUE(ring_.is_sweep_due);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_TRUE(IsJoined());
}

TEST_F(PluginTest, AWaveThatWasPlannedWithoutANewlyActiveLinkIsRefusedForAShortTime) {
  Serve();
  At(6).link_is_active = false;
  ASSERT_TRUE(ring_.Sweep());
  ASSERT_TRUE(At(6).link_is_active);
  const Routes goal = ChangedAt({2});
  EXPECT_TRUE(Write(goal, ToPlugin::Wave::POSITION_LAST, /*pathless=*/7).outdated());
  EXPECT_EQ(held_, first_);
  EXPECT_EQ(Writes(), 0);
  ring_.Run(1s);
  EXPECT_FALSE(Write(goal, ToPlugin::Wave::POSITION_LAST, /*pathless=*/7).outdated());
  EXPECT_EQ(held_, goal);
}

TEST_F(PluginTest, AWaveThatCouldCloseALoopThroughANewlyActiveLinkIsRefusedForLonger) {
  Serve();
  At(6).link_is_active = false;
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_TRUE(Write(other_, ToPlugin::Wave::POSITION_LAST, /*pathless=*/7).outdated());
  ring_.Run(4s);
  EXPECT_TRUE(Write(other_, ToPlugin::Wave::POSITION_LAST, /*pathless=*/7).outdated());
  ring_.Run(2s);
  EXPECT_FALSE(Write(other_, ToPlugin::Wave::POSITION_LAST, /*pathless=*/7).outdated());
}

TEST_F(PluginTest, LinksInInitInANewDaemonsFirstMapCauseOneSweep) {
  Serve();
  inactive_ports_ = {{RingSubnet::SwitchGuid(6), PortNum{2}}};
  Write(first_);
  ring_.Run(2s);
  ASSERT_TRUE(ring_.is_sweep_due);
  ASSERT_TRUE(ring_.Sweep());
  Write(first_);
  ring_.Run(2s);
  EXPECT_FALSE(ring_.is_sweep_due);
}

TEST_F(PluginTest, ASwitchThatRebootedDuringASweepIsWrittenAgain) {
  Serve();
  const std::vector<PortNum> table = At(4).lft;
  At(3).changed = At(4).changed = true;
  At(4).top = 0;
  std::ranges::fill(At(4).lft, kNoRoute);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_EQ(At(4).lft, table);
  EXPECT_EQ(At(3).writes, 0);
}

TEST_F(PluginTest, TheLinksOfASilentNodeStayActiveForSomeSeconds) {
  Serve();
  ring_.ports_with_silent_peers = {{RingSubnet::SwitchGuid(3), PortNum{1}}};
  for (const auto silence : {0s, 5s}) {
    ring_.Run(silence);
    ASSERT_TRUE(ring_.Sweep());
    EXPECT_THAT(ring_.kept_ports, ElementsAre(ring_.ports_with_silent_peers[0]));
  }
  ring_.Run(11s);
  EXPECT_TRUE(ring_.is_sweep_due);
  ASSERT_TRUE(ring_.Sweep());
  EXPECT_THAT(ring_.kept_ports, IsEmpty());
}

TEST_F(PluginTest, UnhealthyPortsAreSentOnConnectingAndWhenTheyChange) {
  const PortId port{RingSubnet::SwitchGuid(3), PortNum{1}};
  Serve();
  ring_.unhealthy_ports = {port};
  ASSERT_TRUE(ring_.Sweep());
  ring_.Run(3s);
  plugin_->OnDisconnected();
  Connect();
  ring_.unhealthy_ports = {};
  ring_.Run(2s);
  EXPECT_THAT(unhealthy_, ElementsAre(IsEmpty(), ElementsAre(port), ElementsAre(port), IsEmpty()));
}

TEST(RateLimitTest, OnlyAnOpenSmWithACapBelowItsDefaultLimitsRates) {
  struct OldOptions {};
  struct NewOptions {
    std::uint8_t max_rate_enum;
  };
  EXPECT_FALSE(LimitsRates(OldOptions{}));
  EXPECT_FALSE(LimitsRates(NewOptions{63}));
  EXPECT_TRUE(LimitsRates(NewOptions{16}));
}

}  // namespace
}  // namespace mapperd::opensm
