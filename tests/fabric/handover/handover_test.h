// What the tests of the hand-over share. They judge by the tables that are read back.
#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "tests/fabric/site_test.h"

namespace mapperd::test {

inline constexpr char kFtree[] = "routing_engine ftree\n";
inline constexpr char kPluginBeforeFtree[] =
    "event_plugin_name mapperd-opensm\nrouting_engine mapperd,ftree\n";
inline constexpr char kObserving[] = "mode = 'observe'\nprobe_rate = 20_000\n";
inline constexpr char kRouting[] = "mode = 'route'\nprobe_rate = 20_000\n";

// `fabric` with HDR switches and adapters, which mapperd asks about adaptive routing.
inline Fabric WithQuantumChips(const Fabric& fabric) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (Node& node : nodes) {
    node.vendor_id = 0x2c9;
    node.device_id = node.IsSwitch() ? 0xd2f0 : 0x101b;
  }
  return Fabric(std::move(nodes));
}

inline Map ReadBack(Site& site) {
  Map map{.fabric = Must(site.simulator().ReadFabric(site.head()))};
  map.routing.routes = RoutesFromTables(map.fabric, Must(site.simulator().ReadTables(site.head())));
  return map;
}

inline Report VerifySwitches(Site& site) {
  const Map map = ReadBack(site);
  return Verify(map.fabric, map.routing.routes);
}

// Makes a change to the fabric, and gives OpenSM time to see it and to repair the routes.
inline Report TablesAfter(Site& site, const std::function<absl::Status()>& change) {
  constexpr std::chrono::seconds kLongestRepair{30};
  const auto sweeps = [&] {
    // A sweep ends with errors if a switch refuses its table.
    return site.opensm().sweeps() + site.opensm().CountInLog("Errors during initialization");
  };
  const int before = sweeps();
  Must(change());
  EXPECT_TRUE(WaitUntil([&] { return sweeps() > before; })) << "OpenSM has not swept";
  Report report;
  std::ignore = WaitUntil(
      [&] {
        report = VerifySwitches(site);
        return report.hosts.unreachable == 0 && report.hosts.unknown == 0;
      },
      kLongestRepair);
  return report;
}

inline void ExpectACutToBeRepaired(Site& site, PortId cable) {
  const Report report = TablesAfter(site, [&] { return site.simulator().Unlink(cable); });
  EXPECT_EQ(report.hosts.unreachable, 0U) << "pairs of hosts, after OpenSM has swept";
  EXPECT_TRUE(report.host_credit_loop.empty());
}

class HandoverTest : public SiteTest {
 protected:
  void RestartOpenSm(const std::string& settings) {
    const int ups = site().opensm().subnet_ups();
    Must(site().StartOpenSm(settings).WaitForSubnetUp(ups + 1));
  }

  // Returns once a sweep that began after this call has ended.
  void Sweep() {
    for (int sweep = 0; sweep < 2; ++sweep) {
      const int ups = site().opensm().subnet_ups();
      site().opensm().process().Signal(SIGHUP);
      Must(site().opensm().WaitForSubnetUp(ups + 1));
    }
  }

  void WaitUntilThePluginIsRefused() {
    Must(site().opensm().WaitForLog("the daemon has refused the hand-over"));
  }
};

}  // namespace mapperd::test
