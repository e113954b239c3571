// What the tests of probing share: a site in either mode, and the judges of its probes.
#pragma once

#include <string>

#include "tests/fabric/site_test.h"

namespace mapperd::test {

// The daemon then samples every LFT within a few seconds, in either mode.
inline constexpr char kQuickSamples[] = "probe_rate = 20_000\n";

class ProbedSiteTest : public SiteTest {
 protected:
  // Starts OpenSM and the daemon. OpenSM sweeps only for a trap or a SIGHUP.
  void Start(Mode mode, const std::string& opensm_config, const std::string& settings) {
    const std::string config = "sweep_interval 0\n" + opensm_config;
    if (mode == Mode::kRoute) {
      StartDaemon(mode, settings);
      site().StartOpenSm(kWithPlugin + config);
    } else {
      Must(site().StartOpenSm(config).WaitForSubnetUp());
      StartDaemon(mode, settings);
    }
    first_ = WaitForTablesOf(whole());
    model().ResetCounters();
  }

  void StartDaemon(Mode mode, const std::string& settings) {
    site().StartDaemon(mode == Mode::kRoute ? "mode = 'route'\nhold_down = '300ms'\n" + settings
                                            : settings);
  }

  Map WaitForTablesOf(const Fabric& expected) {
    return site().WaitForMap("the switches' tables", [&](const Map& map) {
      return IsSettled(map, expected) && map.routing.routes.unread.empty() &&
             Verify(map.fabric, map.routing.routes).SafeForHosts() &&
             site().EntriesDifferingFrom(map) == 0;
    });
  }

  // Over all epochs since the first map, so a route that moved and came back counts twice.
  std::uint64_t RoutesMoved() {
    std::uint64_t moved = 0;
    for (const EpochRecord& record : site().History()) {
      if (record.epoch > first_.epoch) moved += record.routes.moved;
    }
    return moved;
  }

  void ExpectProbesWithinTheirLimits() {
    EXPECT_LE(model().Counters(Program::kDaemon).peak_outstanding, 16U);
    for (const Guid node : whole().switches()) {
      EXPECT_LE(model().Counters(node, Program::kDaemon).peak_outstanding, 4U)
          << DisplayName(whole(), node);
    }
    EXPECT_EQ(model().Counters(Program::kOpenSm).drops, 0U);
  }

  Map first_;
};

}  // namespace mapperd::test
