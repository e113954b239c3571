// Hosts join a group through the SA, and the switches' MFTs are read back and judged.

#include <csignal>

#include "absl/strings/str_split.h"
#include "core/fabric/paths.h"
#include "tests/fabric/site_test.h"
#include "tests/support/flat_torus.h"
#include "tests/support/mfts.h"
#include "tests/support/ring.h"

namespace mapperd::test {
namespace {

class GroupTablesTest : public SiteTest {
 protected:
  void JoinAllHosts() {
    for (const Node& node : whole().nodes()) {
      if (node.IsSwitch()) continue;
      mlid_ = std::stoi(
          Must(OutputOf(Must(sim().At(node.guid, {Built("test-bin/mapperd-meddle"), "join"})))));
    }
  }

  // ibroute marks the group's ports with x, each under its number in the heading.
  GroupPorts ReadGroup(const Fabric& fabric) {
    GroupPorts ports;
    for (const auto& [node, route] : DirectedRoutes(fabric, HeadPort())) {
      std::string path = "0";
      for (const PortNum hop : route) path += fmt::format(",{}", Raw(hop));
      const std::string mlid = std::to_string(mlid_);
      const std::string table = Must(OutputOf(Must(sim().At(
          site().head(), {"ibroute", "-M", "-D", path, mlid, mlid}, Program::kInstrument))));
      std::size_t port0 = 0;
      for (const std::string& line : std::vector<std::string>(absl::StrSplit(table, '\n'))) {
        if (const std::size_t at = line.find("Ports: "); at != std::string::npos) port0 = at + 7;
        if (!line.starts_with(fmt::format("0x{:x}", mlid_))) continue;
        for (std::size_t column = port0; column < line.size(); column += 2) {
          if (line[column] == 'x') ports.insert({node, static_cast<PortNum>((column - port0) / 2)});
        }
      }
    }
    return ports;
  }

  Guid HeadPort() { return whole().Find(site().head())->port(PortNum{1}).guid; }

  // Waits until the group connects the map's hosts, and checks it together with the LFTs.
  GroupPorts ExpectSafeGroup(const Map& map) {
    GroupPorts ports;
    site().WaitFor("a group that connects all hosts", [&] {
      ports = ReadGroup(map.fabric);
      return DeliversToAll(map.fabric, ports, PortsOfHosts(map.fabric));
    });
    ExpectSafeAndInSwitches(map);
    EXPECT_FALSE(HaveCreditLoop(map.fabric, map.routing.routes, {&ports, 1}));
    return ports;
  }

  std::vector<PortId> CablesIn(const GroupPorts& ports) {
    std::vector<PortId> cables = SwitchCables(whole());
    std::erase_if(cables, [&](const PortId& cable) { return !ports.contains(cable); });
    return cables;
  }

  int mlid_ = 0;
};

TEST_F(GroupTablesTest, OnATorusAGroupClosesNoCreditLoopBeforeOrAfterACut) {
  const Map first = Make(FlatTorus(4)).BringUp();
  JoinAllHosts();
  const PortId cable = CablesIn(ExpectSafeGroup(first)).at(0);

  Must(sim().Unlink(cable));
  ExpectSafeGroup(site().Settle(Without(cable)));
  Must(sim().ReLink(cable));
  ExpectSafeGroup(site().Settle(whole()));
  EXPECT_THAT(Mapctl({"verify"}), HasSubstr("Multicast"));
}

TEST_F(GroupTablesTest, AGroupLeavesADrainedLink) {
  const Map first = Make(RingOfSwitches(5)).BringUp();
  JoinAllHosts();
  const PortId cable = CablesIn(ExpectSafeGroup(first)).at(1);

  Mapctl({"drain", "link", fmt::format("{}:{}", ToString(cable.node), Raw(cable.port)), "--wait"});
  EXPECT_FALSE(ExpectSafeGroup(site().ActiveMap()).contains(cable));
}

TEST_F(GroupTablesTest, ANewMasterWithNoDaemonBuildsASafeGroup) {
  const Map map = Make(FlatTorus(4)).BringUp();
  site().daemon().Stop(SIGKILL);
  const int earlier = site().opensm().subnet_ups();
  Must(site().StartOpenSm().WaitForSubnetUp(earlier + 1));
  JoinAllHosts();
  ExpectSafeGroup(map);
}

}  // namespace
}  // namespace mapperd::test
