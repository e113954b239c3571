// The model of real switches, as stock OpenSM and the diagnostic tools see it.
#include <csignal>

#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;

// ft2-8: leaf001 to leaf004 have hosts on ports 1 and 2 and spines on 3 and 4. The head is on
// leaf004, which the directed route 0,1 reaches.
class RealisticFabricTest : public SiteTest {
 protected:
  void SetUp() override { Make(FatTree2(4)); }

  void StartStockOpenSm(const std::string& config = "") {
    Must(site().StartOpenSm(config).WaitForSubnetUp());
  }
  void Sweep() {
    const int sweeps = site().opensm().subnet_ups();
    site().opensm().process().Signal(SIGHUP);
    Must(site().opensm().WaitForSubnetUp(sweeps + 1));
  }
  Finished Tool(std::vector<std::string> argv) {
    return Must(test::Run(Must(sim().At(site().head(), std::move(argv)))));
  }
  std::string LidText(std::string_view name) {
    return std::to_string(Raw(whole().Find(Named(name))->ports[0].lid));
  }
};

TEST_F(RealisticFabricTest, ASecondSweepRepeatsNoSet) {
  StartStockOpenSm();
  EXPECT_GT(model().Counters(Program::kOpenSm).lft_sets, 0U);
  Sweep();
  model().ResetCounters();
  Sweep();
  const RequestCounters sweep = model().Counters(Program::kOpenSm);
  EXPECT_GT(sweep.requests, 0U);
  EXPECT_EQ(sweep.sets, 0U);
  EXPECT_EQ(sweep.drops + sweep.timeouts, 0U);
  EXPECT_LE(sweep.peak_outstanding, 4U);
}

TEST_F(RealisticFabricTest, AStalledSwitchCostsTheWholeTimeout) {
  StartStockOpenSm("sweep_interval 0\n");
  const Guid leaf = Named("leaf004");
  model().Stall(leaf);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_NE(Tool({"smpquery", "-t", "100", "-D", "nodeinfo", "0,1"}).status, 0);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 100ms);
  EXPECT_EQ(Must(sim().ReadTables(site().head())).size(), 6U) << "an instrument is not delayed";
}

TEST_F(RealisticFabricTest, ASwitchWithAFullQueueCountsWhatItDrops) {
  StartStockOpenSm("sweep_interval 0\n");
  const Guid leaf = Named("leaf004");
  model().SetQueueLength(leaf, 0);
  EXPECT_NE(Tool({"smpquery", "-t", "100", "-D", "nodeinfo", "0,1"}).status, 0);
  site().WaitFor("a drop", [&] { return model().Counters(leaf).drops > 0; });

  model().SetQueueLength(leaf, kDefaultQueueLength);
  const std::uint64_t drops = model().Counters(leaf).drops;
  EXPECT_THAT(Tool({"perfquery", LidText("leaf004"), "2"}).output,
              ContainsRegex("VL15Dropped:\\.+" + std::to_string(drops)));
}

TEST_F(RealisticFabricTest, ToolsSeeANewChip) {
  model().SetDeviceId(Named("leaf004"), 0xd2f2);
  model().SetNdr(kEveryNode);
  model().SetMtu(Named("leaf004"), 1024);
  StartStockOpenSm();
  const Fabric seen = Must(sim().ReadFabric(site().head()));
  EXPECT_EQ(seen.Find(Named("leaf004"))->device_id, 0xd2f2);
  EXPECT_EQ(seen.Find(At("leaf004", 3))->speed, Speed::kNdr);
  EXPECT_THAT(Tool({"smpquery", "-D", "portinfo", "0"}).output,
              ContainsRegex("NeighborMTU:\\.+1024"));
  EXPECT_THAT(Tool({"smpquery", "-D", "portinfo", "0,1", "0"}).output,
              ContainsRegex("RespTimeVal:\\.+19"));
}

TEST_F(RealisticFabricTest, TheKeyThatOpenSmSetsKeepsOthersOut) {
  StartStockOpenSm("m_key 0x77\nm_key_protection_level 2\n");
  EXPECT_NE(Tool({"smpquery", "-t", "20", "-D", "nodeinfo", "0,1"}).status, 0);
  EXPECT_GT(model().Counters(Named("leaf004"), Program::kOther).key_violations, 0U);
  EXPECT_EQ(Tool({"smpquery", "-y", "0x77", "-D", "nodeinfo", "0,1"}).status, 0);
}

TEST_F(RealisticFabricTest, OpenSmMarksAPortThatSendsManyTraps) {
  StartStockOpenSm("log_flags 0x07\n");
  for (int i = 0; i < 12; ++i) model().SendTrap(At("leaf002", 3), 129);
  Must(site().opensm().WaitForLog("Marking unhealthy physical port", 1, 30s));
}

TEST_F(RealisticFabricTest, AReplacementHasABlankLft) {
  StartStockOpenSm();
  Must(site().opensm().Kill());
  const Guid replacement{0x1234};
  Must(sim().ReplaceSwitch(Named("spine001"), replacement));
  Must(sim().ReLink(replacement));
  const std::vector<Table> tables = Must(sim().ReadTables(site().head()));
  const auto table = std::ranges::find(tables, replacement, &Table::node);
  ASSERT_NE(table, tables.end());
  EXPECT_THAT(table->by_lid, testing::Each(kNoRoute));
}

}  // namespace
}  // namespace mapperd::test
