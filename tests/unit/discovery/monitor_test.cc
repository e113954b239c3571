// The pure parts of mapperd/monitor: the health log, sweep detection and the probe budget.
#include <gmock/gmock.h>

#include "core/commit/map_problems.h"
#include "core/fabric/generate.h"
#include "mapperd/monitor/health_log.h"
#include "mapperd/monitor/probe_budget.h"
#include "mapperd/monitor/sweep_detector.h"
#include "tests/unit/discovery/fake_fabric.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using Instant = std::chrono::steady_clock::time_point;

// Leaves have hosts on ports 1 and 2, and spines on 3 and 4.
class HealthLogTest : public testing::Test {
 protected:
  void See(std::chrono::seconds after) {
    const Fabric next = fake_.Truth();
    log_.NoteChange(seen_, next, now_ += after);
    seen_ = next;
  }
  void Bounce(PortId port, std::chrono::seconds away = 2s, const std::function<void()>& then = {}) {
    const PortId peer = *fake_.fabric.Find(port)->peer;
    fake_.Unplug(port);
    See(61s);
    if (then) then();
    fake_.Plug(port, peer);
    See(away);
  }
  void Read(PortId port, std::uint16_t symbol_errors, std::uint8_t downs = 0) {
    const Lid lid =
        seen_.Find(port.node)->port(seen_.RowOf(port.node) ? PortNum{0} : port.port).lid;
    const PortCounters counters{.errors = {symbol_errors}, .link_downed = downs};
    log_.NoteCounters(seen_, {port, lid}, &counters, now_ += 61s);
  }
  Health Report() { return log_.Report(seen_, now_); }
  std::uint32_t Failures() {
    const Health health = Report();
    return health.flaps.empty() ? 0 : health.flaps[0].failures;
  }

  FakeFabric fake_{FatTree2(4)};
  const PortId uplink_ = fake_.Port("leaf002", 3);
  const PortId to_host_ = fake_.Port("leaf002", 1);
  const Guid host_ = fake_.fabric.Find(to_host_)->peer->node;
  Fabric seen_ = fake_.Truth();
  HealthLog log_;
  Time now_{1000h};
};

TEST_F(HealthLogTest, ACounterRisesFromItsFirstReadingThroughClearsAndUpToItsTop) {
  const struct {
    const char* why;
    std::uint16_t errors;
    std::uint8_t downs;
    std::uint64_t rise;
  } story[] = {{"the past counts for nothing", 500, 4, 0},
               {"nor does standing still", 500, 4, 0},
               {"a rise", 503, 4, 3},
               {"someone clears it", 0, 0, 3},
               {"it goes on", 10, 0, 13},
               {"cleared, and risen since", 2, 0, 15},
               {"the link went down meanwhile", 90, 1, 15},
               {"the top", 0xffff, 1, 15 + 0xffff - 90}};
  for (const auto& row : story) {
    Read(uplink_, row.errors, row.downs);
    const Health health = Report();
    EXPECT_EQ(health.rises.empty() ? 0 : health.rises[0].by, row.rise) << row.why;
    EXPECT_EQ(!health.rises.empty() && health.rises[0].saturated, row.errors == 0xffff) << row.why;
  }
  EXPECT_EQ(Report().ports_compared, 1U);
  EXPECT_EQ(Report().ports_watched, 32U);
  now_ += 61min;
  EXPECT_THAT(Report().rises, IsEmpty());
}

TEST_F(HealthLogTest, NoRiseIsBlamedOnALinkThatTrained) {
  Read(uplink_, 0);
  Bounce(uplink_);
  Read(uplink_, 50);
  EXPECT_THAT(Report().rises, IsEmpty());
}

TEST_F(HealthLogTest, ANewLidVoidsWhatWasReadAtTheOldOneAndNothingElse) {
  const PortId at_host{host_, PortNum{1}};
  const PortId at_spine = *seen_.Find(uplink_)->peer;
  for (const PortId port : {uplink_, to_host_, at_host, at_spine}) Read(port, 0);
  for (const PortId port : {uplink_, to_host_, at_host}) Read(port, 900, 9);
  Read(at_spine, 0, 2);
  for (const PortId port : {uplink_, to_host_, at_host}) Read(port, 950, 9);
  Read(at_spine, 4, 2);
  ASSERT_EQ(Report().rises.size(), 4U);

  fake_.Edit(uplink_.node, [](Node& node) { node.ports[0].lid = Lid{500}; });
  See(1s);
  EXPECT_EQ(Report().rises.size(), 2U);
  fake_.Edit(host_, [](Node& node) { node.ports[1].lid = Lid{501}; });
  See(1s);
  for (const PortId port : {uplink_, to_host_, at_host}) Read(port, 70, 5);
  EXPECT_THAT(Report().rises, ElementsAre(testing::Field(&Rise::port, at_spine)));
  EXPECT_THAT(Report().flaps, ElementsAre(testing::Field(&Flap::failures, 2)));
}

TEST_F(HealthLogTest, AFailureCountsOnceWhoeverSawIt) {
  const PortId far = *seen_.Find(uplink_)->peer;
  for (const PortId end : {uplink_, far}) Read(end, 0, 7);
  Bounce(uplink_);
  for (const PortId end : {uplink_, far}) Read(end, 0, 8);
  EXPECT_EQ(Failures(), 0U);
  Bounce(uplink_);
  EXPECT_THAT(Report().flaps, ElementsAre(Flap{uplink_, 2, now_ - 2s}));
  Read(far, 0, 12);  // Three more were too short to see.
  EXPECT_EQ(Failures(), 5U);
  now_ += 61min;
  EXPECT_EQ(Failures(), 0U);
}

TEST_F(HealthLogTest, AHostsCableFlapsFromItsThirdShortFailureWhoeverSawIt) {
  Read(to_host_, 0, 0);
  Bounce(to_host_);
  Bounce(to_host_);
  EXPECT_EQ(Failures(), 0U);
  HealthLog counted = log_;
  Bounce(to_host_);
  EXPECT_EQ(Failures(), 3U);
  log_ = counted;
  Read(to_host_, 0, 2);
  EXPECT_EQ(Failures(), 0U);
  Read(to_host_, 0, 3);
  EXPECT_EQ(Failures(), 3U);
}

TEST_F(HealthLogTest, ARebootExcusesItsCountHoweverLateThatIsRead) {
  std::uint8_t downs = 0;
  Read(to_host_, 0, downs);
  for (const auto delay : {10min, 90min}) {
    Bounce(to_host_, 90s);
    now_ += delay;
    Report();
    Read(to_host_, 0, downs += 4);
    for (int minute = 0; minute < 70; ++minute, now_ += 1min) ASSERT_EQ(Failures(), 0U) << minute;
  }
  Read(to_host_, 0, downs + 4);
  EXPECT_EQ(Failures(), 4U);
}

TEST_F(HealthLogTest, RebootsAreNoFlaps) {
  std::uint8_t downs = 0;
  Read(to_host_, 0, downs);
  for (int boot = 0; boot < 3; ++boot) {
    Bounce(to_host_, 90s);
    Bounce(to_host_);  // The driver loads.
    Read(to_host_, 0, downs += 2);
    now_ += 6min;
  }
  for (int boot = 0; boot < 3; ++boot) {
    Bounce(to_host_, 2s, [&] { fake_.Edit(host_, [](Node& node) { node.ports[1].lid = {}; }); });
    now_ += 6min;
  }
  EXPECT_THAT(Report().flaps, IsEmpty());

  const Fabric whole = fake_.fabric;
  for (int boot = 0; boot < 6; ++boot) {
    const bool is_slow = boot % 2 == 0;  // Then one cable is seen to go before the others.
    if (is_slow) fake_.Unplug(fake_.Port("leaf003", 3));
    See(6min);
    fake_.UnplugAll(fake_.Named("leaf003"));
    See(1s);
    EXPECT_THAT(Report().flaps, IsEmpty());
    fake_.fabric = whole;
    See(is_slow ? 90s : 5s);
  }
  EXPECT_THAT(Report().flaps, IsEmpty());
}

TEST_F(HealthLogTest, ASilentSwitchIsAskedForOnePortUntilItAnswers) {
  const std::array leaf = {uplink_.node};
  const std::vector<CounterQuery> all = log_.QueriesAt(seen_, leaf, now_);
  ASSERT_EQ(all.size(), 6U);
  for (const CounterQuery& query : all) log_.NoteCounters(seen_, query, nullptr, now_);
  EXPECT_EQ(log_.QueriesAt(seen_, leaf, now_).size(), 3U);  // And both its hosts.
  Read(to_host_, 0);
  EXPECT_EQ(log_.QueriesAt(seen_, leaf, now_).size(), 6U);

  // Nodes that never answer do not keep the log catching up.
  const PortCounters none;
  for (int round = 0; round < 2; ++round) {
    Report();
    EXPECT_TRUE(log_.is_catching_up());
    now_ += 5s;
    for (const CounterQuery& query : log_.QueriesAt(seen_, seen_.switches(), now_)) {
      log_.NoteCounters(seen_, query, query.port.node == leaf[0] ? nullptr : &none, now_);
    }
  }
  EXPECT_EQ(Report().ports_compared, 28U);
  EXPECT_FALSE(log_.is_catching_up());
}

TEST_F(HealthLogTest, SilentNodesAreAskedLessAndLessDownToOnceAnHour) {
  const std::array leaf = {uplink_.node};
  const auto asks_of_host_within = [&](std::chrono::seconds span) {
    int asks = 0;
    for (const Time end = now_ + span; now_ < end; now_ += 5s) {
      for (const CounterQuery& query : log_.QueriesAt(seen_, leaf, now_)) {
        log_.NoteCounters(seen_, query, nullptr, now_);
        asks += query.port.node == host_;
      }
    }
    return asks;
  };
  EXPECT_EQ(asks_of_host_within(1min), 5);  // After 0, 5, 10, 20 and 40 s.
  EXPECT_EQ(asks_of_host_within(2h), 7);
  EXPECT_EQ(asks_of_host_within(5h), 5);
  EXPECT_THAT(log_.QueriesAt(seen_, leaf, now_), IsEmpty());
  fake_.Edit(host_, [](Node& node) { node.ports[1].lid = Lid{500}; });
  See(1s);
  EXPECT_EQ(log_.QueriesAt(seen_, leaf, now_).size(), 1U);
}

TEST(SweepDetectorTest, TellsHeavySweepsFromLightOnesAndFromAHeartbeat) {
  using enum SweepDetector::Event;
  const struct {
    const char* why;
    std::uint32_t count;
    SweepDetector::Event event;
    bool is_reliable;
  } story[] = {{"the first reading", 90'000, kNone, false},
               {"a heartbeat", 90'001, kNone, false},
               {"half a light sweep", 90'400, kNone, true},
               {"the rest", 90'723, kNone, true},
               {"quiet", 90'724, kNone, true},
               {"the next does not add up", 91'445, kNone, true},
               {"but this does", 95'000, kSweepBegan, true},
               {"more", 140'000, kSweepGoesOn, true},
               {"quiet again", 140'001, kSweepEnded, true},
               {"a new run", 60'000, kRestarted, true}};
  SweepDetector detector;
  Instant now;
  for (const auto& row : story) {
    EXPECT_EQ(detector.Note(row.count, 720, now += 200ms), row.event) << row.why;
    EXPECT_EQ(detector.IsReliable(now), row.is_reliable) << row.why;
    EXPECT_EQ(detector.IsSweeping(now), row.event == kSweepBegan || row.event == kSweepGoesOn);
  }
  EXPECT_FALSE(detector.IsReliable(now + 2min));
}

TEST(ProbeBudgetTest, NoSituationExceedsTheProbeRateOrStopsAStandingCheck) {
  for (unsigned bits = 0; bits < 1U << 9; ++bits) {
    const auto has = [&](int bit) { return (bits >> bit & 1) != 0; };
    const ProbeBudget budget = BudgetFor({has(0) ? Mode::kRoute : Mode::kObserve, has(1), has(2),
                                          has(3), has(4), has(5), has(6), has(7), has(8)},
                                         100);
    double sum = budget.activity.probes_per_second + budget.activation_scans.probes_per_second +
                 budget.scans.probes_per_second;
    for (const Pace& pace : {budget.managers, budget.recent_polls, budget.polls, budget.audits,
                             budget.samples, budget.lft_reads, budget.counters}) {
      EXPECT_GT(pace.probes_per_second, 0) << bits;
      sum += pace.probes_per_second;
    }
    EXPECT_LE(sum, 100) << bits;
  }
}

TEST(ProbeBudgetTest, PollsSlowDownInASweepUnlessTrapsMayBeSuppressed) {
  const auto shares = [](bool is_sweeping, bool may_lose_traps) {
    const ProbeBudget budget = BudgetFor(
        {.mode = Mode::kRoute, .is_sweeping = is_sweeping, .may_lose_traps = may_lose_traps}, 100);
    return std::array{budget.polls.probes_per_second, budget.recent_polls.probes_per_second};
  };
  EXPECT_THAT(shares(false, false), ElementsAre(35, 20));
  EXPECT_THAT(shares(true, false), ElementsAre(5, 3));
  EXPECT_THAT(shares(true, true), ElementsAre(5, 20));
}

TEST(ProbeBudgetTest, ScansShareALittleOnlyWithChecksThatHaveStarvedForAMinute) {
  StarvationTimer starvation;
  Instant now(1h);
  const auto sweep = [&](std::chrono::seconds rest) {
    starvation.Note(true, now += rest);
    starvation.Note(false, now += 8s);
    return starvation.is_starved();
  };
  for (int i = 0; i < 100; ++i) ASSERT_FALSE(sweep(10s));
  for (int i = 0; i < 7; ++i) ASSERT_FALSE(sweep(1s));
  EXPECT_TRUE(sweep(1s));
  EXPECT_FALSE(sweep(1min));

  BudgetInputs inputs{.has_change_signal = true,
                      .has_scan_backlog = true,
                      .has_audit_backlog = true,
                      .has_sample_backlog = true};
  const auto shares = [&] {
    const ProbeBudget budget = BudgetFor(inputs, 100);
    return std::array{budget.scans.probes_per_second, budget.audits.probes_per_second,
                      budget.samples.probes_per_second};
  };
  EXPECT_THAT(shares(), ElementsAre(69, 1, 2));
  inputs.is_starved = true;
  EXPECT_THAT(shares(), ElementsAre(61, 5, 6));
  inputs.has_audit_backlog = inputs.has_sample_backlog = false;
  EXPECT_THAT(shares(), ElementsAre(69, 1, 2));
}

TEST(RoundRobinTest, EveryTurnIsPaidForAtThePresentPace) {
  const std::vector<Guid> switches(11);
  RoundRobin schedule;
  schedule.SetPace({100, 1s});
  schedule.SetBacklog(switches.size());
  EXPECT_EQ(schedule.Next(switches, Instant(1h)).size(), 1U);
  schedule.RecordCost(1);
  schedule.ChargeOtherWork(720, Instant(1h));
  EXPECT_EQ(schedule.due(), Instant(1h + 7200ms));
  schedule.SetPace({1000, 1s});
  EXPECT_EQ(schedule.due(), Instant(1h + 720ms));
  EXPECT_TRUE(schedule.has_backlog());
  EXPECT_EQ(schedule.Next(switches, schedule.due()).size(), 10U);
  schedule.RecordCost(10);
  EXPECT_FALSE(schedule.has_backlog());
  EXPECT_EQ(schedule.due(), Instant(1h + 1s));
}

TEST(ManagerWatchTest, DiscoveringIsAProblemOnlyWhenItLasts) {
  FakeFabric fake(FatTree2(4));
  const Guid port = fake.fabric.Find(fake.origin)->guid;
  MissingMasterDetector watch;
  const auto problems = [&](SubnetManager::State state, std::chrono::seconds at) {
    fake.SetManagers({{port, state}});
    return watch.Problems(fake.fabric, Instant(at));
  };
  using enum SubnetManager::State;
  EXPECT_THAT(problems(kDiscovering, 0s), IsEmpty());
  EXPECT_THAT(problems(kDiscovering, 119s), IsEmpty());
  EXPECT_THAT(
      problems(kDiscovering, 120s),
      ElementsAre(testing::Field(
          &Problem::message, testing::HasSubstr("on node0001 HCA-1 port 1 has been discovering"))));
  EXPECT_THAT(problems(kMaster, 130s), IsEmpty());
  EXPECT_THAT(problems(kDiscovering, 140s), IsEmpty());
}

}  // namespace
}  // namespace mapperd::test
