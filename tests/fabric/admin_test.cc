// mapctl's changes, under LID-routed traffic that must lose nothing.

#include "core/fabric/pruning.h"
#include "core/verify/balance.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

class AdminTest : public SiteTest {
 protected:
  void SetUp() override {
    first_ = Make().BringUp();
    StartJobs(first_);
  }

  // Tries the change as a dry run, makes it, and restarts the daemon. Returns the map after that.
  Map Administer(std::vector<std::string> words) {
    const Epoch epoch = site().Status()->epoch;
    const std::uint64_t writes = Writes();
    words.emplace_back("--dry-run");
    Mapctl(words);
    EXPECT_EQ(site().Status()->epoch, epoch);
    EXPECT_EQ(Writes(), writes);

    words.back() = "--wait";
    Mapctl(words);
    const Map changed = site().ActiveMap();
    EXPECT_GT(changed.epoch, epoch);
    ExpectSafeAndInSwitches(changed);

    const std::uint64_t before_restart = Writes();
    site().StartDaemon();
    const Map map = site().Settle(changed.fabric);
    EXPECT_EQ(map, changed);
    EXPECT_EQ(Writes(), before_restart);
    EXPECT_EQ(jobs().Take().lost, 0U);
    return map;
  }

  Map first_;
};

TEST_F(AdminTest, ADrainedLinkOrSwitchCanBePulledWithNoLoss) {
  Administer({"drain", "link", "leaf006:6"});
  Administer({"drain", "switch", "spine001"});
  Must(sim().Unlink(At("leaf006", 6)));
  Must(sim().Unlink(Named("spine001")));
  site().Settle(WithoutNodes(Without(At("leaf006", 6)), std::array{Named("spine001")}));
  Must(sim().ReLink(At("leaf006", 6)));
  Must(sim().ReLink(Named("spine001")));
  site().Settle(whole());
  Administer({"undrain", "switch", "spine001"});
  EXPECT_EQ(Compare(first_, Administer({"undrain", "link", "leaf006:6"})), Disturbance());
}

TEST_F(AdminTest, ALeafIsDrainedOnlyAfterItsHosts) {
  const Finished refused = site().Mapctl({"drain", "switch", "leaf003"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.errors, HasSubstr("would cut off node0009"));
  EXPECT_EQ(site().Status()->epoch, first_.epoch);

  for (const char* host : {"node0009", "node0010", "node0011"}) Mapctl({"drain", "host", host});
  site().Settle(whole());
  Mapctl({"status", "--wait"});
  Administer({"drain", "host", "node0012"});
  EXPECT_EQ(Compare(first_, Administer({"drain", "switch", "leaf003"})), Disturbance());
}

TEST_F(AdminTest, WhileFrozenRepairsGoOnAndRoutesStayAwayFromHome) {
  Administer({"freeze"});
  const PortId cable = At("leaf006", 6);
  Must(sim().Unlink(cable));
  const Map repaired = site().Settle(Without(cable));
  ExpectSafeAndInSwitches(repaired);
  EXPECT_EQ(jobs().Take(first_, repaired.fabric).lost_unharmed, 0U);
  Must(sim().ReLink(cable));
  EXPECT_EQ(site().Settle(whole()).routing.routes, repaired.routing.routes);
  EXPECT_THAT(site().Mapctl({"rebalance"}).errors, HasSubstr("frozen"));
  EXPECT_EQ(Compare(first_, Administer({"thaw"})), Disturbance());
}

TEST_F(AdminTest, RebalanceAndRollback) {
  const std::array cables = {At("leaf006", 6), At("leaf018", 5), At("spine019", 7),
                             At("leaf009", 8)};
  for (const PortId cable : cables) Must(sim().Unlink(cable));
  const Map repaired = site().Settle(WithoutLinks(whole(), cables));
  jobs().Take();

  const Map rebalanced = Administer({"rebalance"});
  const Disturbance moved = Compare(repaired, rebalanced);
  EXPECT_GT(moved.excess, 0U);
  EXPECT_EQ(site().History()[0].routes, moved);
  EXPECT_THAT(Mapctl({"diff", std::to_string(Raw(repaired.epoch)),
                      std::to_string(Raw(rebalanced.epoch)), "--json"}),
              HasSubstr(std::to_string(moved.moved)));

  EXPECT_EQ(Administer({"rollback", std::to_string(Raw(repaired.epoch))}).routing.routes,
            repaired.routing.routes);
  // Routes from before the faults are repaired on the way back.
  const Map oldest = Administer({"rollback", std::to_string(Raw(first_.epoch))});
  EXPECT_EQ(Compare(first_, oldest).excess, 0U);
  EXPECT_THAT(site().Mapctl({"rollback", "9999"}).errors, HasSubstr("9999"));
}

TEST_F(AdminTest, HistoryTellsEachEpochsStoryAndIsBounded) {
  site().StartDaemon("mode = 'route'\nhistory_epochs = 3\n");
  site().Settle(whole());
  const std::uint64_t writes = Writes();
  Must(sim().Unlink(At("leaf006", 6)));
  const Map repaired = site().Settle(Without(At("leaf006", 6)));
  const EpochRecord record = site().History()[0];
  EXPECT_EQ(record.cause, "link down: leaf006 port 6 - spine006 port 2");
  EXPECT_EQ(record.routes, Compare(first_, repaired));
  EXPECT_EQ(record.blocks, Writes() - writes);
  std::vector<std::string> steps;
  steps.reserve(record.steps.size());
  for (const EpochRecord::Step& step : record.steps) steps.push_back(step.name());
  EXPECT_THAT(steps, testing::ElementsAre("probe", "route", "verify", "commit", "plan", "install",
                                          "activate"));
  EXPECT_EQ(record.install_state, InstallState::kInstalled);
  for (int i = 0; i < 6; ++i) Mapctl({i % 2 == 0 ? "freeze" : "thaw", "--wait"});
  site().WaitFor("pruning", [&] { return site().History().size() == 3; });
}

}  // namespace
}  // namespace mapperd::test
