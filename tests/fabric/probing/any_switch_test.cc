// Any one switch of a three-level tree may be slow or stalled, in either mode. No working route
// moves, no LFT block stays unread, and the probes cost OpenSM no request.
//
// The tests take one switch of each role. With MAPPERD_SLOW_TESTS=1 they take every switch.
#include <cstdlib>
#include <string>
#include <tuple>
#include <vector>

#include "fmt/core.h"
#include "tests/fabric/probing/probed_site_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongStall = 5s;
// Each host has 32 LIDs, so that an LFT has more blocks than may be asked for at once.
constexpr char kLongTables[] = "lmc 5\nreassign_lids TRUE\n";
constexpr std::uint64_t kBlocksInTable = 9;

// ft3-16: each leaf has hosts on ports 1 and 2. Port 3 of every switch leads to another switch.
Fabric SmallTree() { return FatTree3(4); }

std::vector<std::string> SwitchesToImpair() {
  // The head's own leaf, another leaf, and a spine and a core on the head's first routes.
  if (std::getenv("MAPPERD_SLOW_TESTS") == nullptr) {
    return {"leaf008", "leaf003", "spine007", "core001"};
  }
  const Fabric fabric = SmallTree();
  std::vector<std::string> names;
  for (const Guid node : fabric.switches()) names.push_back(fabric.Find(node)->description);
  return names;
}

using ModeAndSwitch = std::tuple<Mode, std::string>;

class AnySwitchTest : public ProbedSiteTest, public testing::WithParamInterface<ModeAndSwitch> {
 protected:
  void SetUp() override {
    Make(SmallTree());
    Start(mode(), kLongTables, kQuickSamples);
    Must(site().opensm().WaitForSubnetUp());
    site().WaitFor("OpenSM to fall silent", [&] {
      const auto sent = [&] { return model().Counters(Program::kOpenSm).requests; };
      const std::uint64_t before = sent();
      return !WaitUntil([&] { return sent() > before; }, 300ms);
    });
    model().ResetCounters();
  }

  static Mode mode() { return std::get<Mode>(GetParam()); }
  static const std::string& name() { return std::get<std::string>(GetParam()); }
  Guid impaired() { return Named(name()); }

  void Sweep() {
    const int sweeps = site().opensm().subnet_ups();
    site().opensm().process().Signal(SIGHUP);
    Must(site().opensm().WaitForSubnetUp(sweeps + 1));
  }

  std::uint64_t BlocksRead(Program program) {
    return model().Counters(impaired(), program).lft_gets;
  }

  // Returns the problems that the status showed last before `end`, if it showed any.
  std::string ProblemsUntil(std::chrono::steady_clock::time_point end) {
    std::string problems;
    site().WaitForStatus("the stall to last", [&](const SiteStatus& status) {
      if (!status.problems.empty()) problems = status.problems;
      return std::chrono::steady_clock::now() >= end;
    });
    return problems;
  }

  void WaitForANewReadingOfTheTable() {
    const std::uint64_t before = BlocksRead(Program::kDaemon);
    site().WaitForStatus("a new reading of the LFT", [&](const SiteStatus& status) {
      return status.problems.empty() && BlocksRead(Program::kDaemon) >= before + kBlocksInTable;
    });
  }

  // No epoch has had other routes, or an LFT that was not read.
  void ExpectTheFirstRoutesThroughout() {
    const Map last = WaitForTablesOf(whole());
    EXPECT_EQ(last.routing.routes, first_.routing.routes);
    for (Epoch epoch = first_.epoch; epoch < last.epoch; epoch = Epoch{Raw(epoch) + 1}) {
      const Map map = Must(Must(ReaderAt(site().run_dir())).GetMap(epoch));
      EXPECT_THAT(map.routing.routes.unread, testing::IsEmpty()) << "epoch " << Raw(epoch);
      EXPECT_TRUE(map.routing.routes == first_.routing.routes) << "epoch " << Raw(epoch);
    }
    EXPECT_EQ(model().Counters().lft_sets, 0U);
  }

  void ExpectOpenSmToHaveLostNothing() {
    ExpectProbesWithinTheirLimits();
    EXPECT_EQ(model().Counters(Program::kOpenSm).timeouts, 0U);
  }
};

TEST_P(AnySwitchTest, ASlowSwitchIsReadWholeAndKeepsItsWorkingRoutes) {
  model().SetServiceTime(impaired(), 20ms);

  // A new daemon reads the whole fabric, while OpenSM sweeps again and again.
  ASSERT_EQ(site().daemon().Stop(), 0);
  site().WaitFor("the old daemon's probes to end",
                 [&] { return model().Counters(Program::kDaemon).outstanding == 0; });
  model().ResetCounters();
  StartDaemon(mode(), kQuickSamples);
  for (int sweep = 0; sweep < 3; ++sweep) Sweep();
  WaitForANewReadingOfTheTable();
  ExpectTheFirstRoutesThroughout();
  ExpectOpenSmToHaveLostNothing();

  // One of the switch's cables fails, so the daemon and OpenSM both hurry to read the switch.
  const PortId cable = At(name(), 3);
  Must(sim().Unlink(cable));
  const Map repaired = WaitForTablesOf(Without(cable));
  if (mode() == Mode::kRoute) {
    EXPECT_EQ(RoutesMoved(), Compare(first_, repaired).broken);
    EXPECT_EQ(Compare(first_, repaired).excess, 0U);
  }
  Sweep();
  // A request whose directed route crosses the failed cable times out, whatever the daemon does.
  ExpectProbesWithinTheirLimits();
}

TEST_P(AnySwitchTest, AStalledSwitchIsReportedAndItsQueueKeepsRoomForOpenSm) {
  const auto ends_at = std::chrono::steady_clock::now() + kLongStall;
  model().Stall(impaired(), kLongStall);
  // The sweep's requests join the probes that have gathered in the switch's queue, and are served
  // before they time out.
  EXPECT_THAT(ProblemsUntil(ends_at - 150ms),
              testing::StartsWith(fmt::format("no answer comes from {},", name())));
  Sweep();
  WaitForANewReadingOfTheTable();
  ExpectTheFirstRoutesThroughout();
  ExpectOpenSmToHaveLostNothing();
  EXPECT_EQ(model().Counters(Program::kDaemon).drops, 0U) << "the queue never fills";
}

// Only for route mode: stock OpenSM itself routes around a switch that misses a sweep.
using AnyRoutedSwitchTest = AnySwitchTest;

TEST_P(AnyRoutedSwitchTest, AStalledSwitchCarriesItsTrafficThroughSweeps) {
  Jobs traffic(sim(), first_, {Named("node0001"), Named("node0005"), Named("node0015")},
               {.probes_per_second = 100});
  const auto ends_at = std::chrono::steady_clock::now() + kLongStall;
  model().Stall(impaired(), kLongStall);
  site().opensm().process().Signal(SIGHUP);  // Each sweep that loses a request starts another.
  ProblemsUntil(ends_at);
  Sweep();
  WaitForANewReadingOfTheTable();
  EXPECT_GT(model().Counters(impaired(), Program::kOpenSm).timeouts, 0U);
  ExpectTheFirstRoutesThroughout();
  EXPECT_EQ(traffic.Take().lost, 0U);
  // OpenSM's own retries fill the stalled switch's queue. No other queue may fill.
  EXPECT_EQ(model().Counters(Program::kOpenSm).drops,
            model().Counters(impaired(), Program::kOpenSm).drops);
}

std::string NameOfCase(const testing::TestParamInfo<ModeAndSwitch>& test) {
  const auto& [mode, name] = test.param;
  return (mode == Mode::kRoute ? "Route_" : "Observe_") + name;
}

INSTANTIATE_TEST_SUITE_P(Switches, AnySwitchTest,
                         testing::Combine(testing::Values(Mode::kRoute, Mode::kObserve),
                                          testing::ValuesIn(SwitchesToImpair())),
                         NameOfCase);
INSTANTIATE_TEST_SUITE_P(Switches, AnyRoutedSwitchTest,
                         testing::Combine(testing::Values(Mode::kRoute),
                                          testing::ValuesIn(SwitchesToImpair())),
                         NameOfCase);

}  // namespace
}  // namespace mapperd::test
