// mapctl preflight and verify on saved files.
#include "common/codec/codec.h"
#include "core/fabric/host_report.h"
#include "core/formats/dump.h"
#include "core/formats/tables.h"
#include "core/routing/router.h"
#include "tests/unit/handover/shortest_routes.h"
#include "tests/unit/mapctl/mapctl_test.h"

namespace mapperd::test {
namespace {

class PreflightTest : public MapctlTest {
 protected:
  std::filesystem::path Folder() const override { return scratch_.path(); }

  // Saves the map as site.map. The last host runs the master SM, and its agent reports its ports.
  void Save(const std::vector<HostReport::Port>& further_ports = {}) {
    std::vector<Node> nodes(map_.fabric.nodes().begin(), map_.fabric.nodes().end());
    const Guid master = nodes.back().ports[1].guid;
    HostReport report{.name = "head", .ports = further_ports};
    report.ports.push_back({.guid = master});
    nodes.back().reported.host = std::make_shared<const HostReport>(std::move(report));
    nodes.back().ports[1].virtual_ports = has_virtual_ports_;
    map_.fabric = Fabric(std::move(nodes), {{master, SubnetManager::State::kMaster}});
    WriteFile("site.map", EncodeMap(map_));
  }
  void UseSafeRoutes() { map_.routing.routes = RouteFabric(map_.fabric).routes; }

  ScratchDir scratch_;
  Map map_ = RingWithShortestRoutes(5);
  bool has_virtual_ports_ = false;
};

TEST_F(PreflightTest, PassesASavedMapThatHoldsEveryFact) {
  UseSafeRoutes();
  Save({{.guid = Guid{7}, .device = "mlx5_1"}});  // A port that is down.
  EXPECT_THAT(Json("preflight --file site.map"),
              Has({{"ok", "true"}, {"action", "\"keep-routes\""}, {"unchecked", "0"}}));
  EXPECT_THAT(Mapctl("preflight --file site.map").output,
              testing::HasSubstr("Nothing stands in the way."));
}

TEST_F(PreflightTest, NeverPassesADumpOrAnOlderReleasesMap) {
  UseSafeRoutes();
  WriteFile("site.ibnet", FormatDump(map_.fabric));
  EXPECT_THAT(Json("preflight --file site.ibnet", 3),
              Has({{"ok", "false"}, {"obstacles", "0"}, {"unchecked.0.check", "\"tables\""}}));
  EXPECT_THAT(Mapctl("preflight --file site.ibnet", 3).output, testing::HasSubstr("--tables"));
  map_.knows_virtual_ports = false;
  Save();
  EXPECT_THAT(Json("preflight --file site.map", 3),
              Has({{"unchecked", "1"}, {"unchecked.0.check", "\"virtual-ports\""}}));
}

TEST_F(PreflightTest, ListsEveryObstacle) {
  map_.lane_check = {.result = LaneCheck::Result::kNoLoop, .lanes = 2, .pairs = 20, .examined = 20};
  has_virtual_ports_ = true;
  Save({{.guid = Guid{7}, .device = "mlx5_1", .subnet_prefix = 0xfe80000000000000}});
  EXPECT_THAT(Json("preflight --file site.map", 1),
              Has({{"action", "\"refuse\""},
                   {"obstacles.0.check", "\"lanes\""},
                   {"obstacles.1.check", "\"virtual-ports\""},
                   {"obstacles.1.nodes.0.name", "\"node5 HCA-1\""},
                   {"obstacles.2.check", "\"other-subnets\""}}));
}

TEST_F(PreflightTest, HeedsTheDaemonsSettingsAndOpenSmsVersion) {
  UseSafeRoutes();
  has_virtual_ports_ = true;
  Save();
  Mapctl("preflight --file site.map --opensm-version 3.3.24", 1);
  Mapctl("preflight --file site.map --opensm-version 5.17.0");
  WriteFile("mapperd.toml", "take_over_unsupported = true\n");
  EXPECT_THAT(Json("preflight --file site.map --config mapperd.toml"),
              Has({{"warnings.0.check", "\"virtual-ports\""}}));
  ExpectError("preflight --file site.map --opensm-version new", 2, "such as 3.3.23");
  ExpectError("preflight --file site.map --opensm-version debian12", 2, "such as 3.3.23");
  ExpectError("preflight --file site.map --config missing.toml", 1, "missing.toml");
}

TEST_F(PreflightTest, VerifyGoesByTheSavedLanesButNotForOtherTables) {
  Save();
  EXPECT_THAT(Json("verify --file site.map", 1), Has({{"host_credit_loop", "5"}}));
  map_.lane_check = {.result = LaneCheck::Result::kNoLoop, .lanes = 2, .pairs = 20, .examined = 9};
  Save();
  EXPECT_THAT(Json("verify --file site.map", 3), Has({{"ok", "false"}, {"findings", "0"}}));
  map_.lane_check.examined = 20;
  Save();
  EXPECT_THAT(Json("verify --file site.map"), Has({{"ok", "true"}, {"host_credit_loop", "0"}}));
  WriteFile("lfts", FormatTables(map_.fabric, map_.routing.routes));
  Mapctl("verify --file site.map --tables lfts", 1);
}

}  // namespace
}  // namespace mapperd::test
