// The plug-in inside the real OpenSM, on switches that are split, slow, silent or rebooted.

#include <set>
#include <sstream>

#include "core/fabric/paths.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

class PluginTest : public SiteTest {
 protected:
  // The switches' ports that are Active. iblinkinfo prints a line for each port, such as
  //   0x0002c90300000100 "leaf001"  5  3[  ] ==( 4X 10.0 Gbps Active/  LinkUp)==> ...
  std::set<PortId> ActivePorts() {
    std::istringstream lines(Must(OutputOf(Must(sim().At(
        site().head(), {"iblinkinfo", "--line", "--switches-only"}, Program::kInstrument)))));
    std::set<PortId> ports;
    for (std::string line; std::getline(lines, line);) {
      if (line.find("Active/") == std::string::npos) continue;
      const std::size_t number = line.rfind(' ', line.find('['));
      ports.insert({Guid{std::stoull(line, nullptr, 16)},
                    static_cast<PortNum>(std::stoi(line.substr(number)))});
    }
    return ports;
  }

  std::vector<PortId> InactiveCables() {
    const std::set<PortId> active = ActivePorts();
    std::vector<PortId> cables = SwitchCables(whole());
    std::erase_if(cables, [&](PortId end) { return active.contains(end); });
    return cables;
  }

  // Judges the tables that the switches hold, on the links that are Active.
  std::string CreditLoopInSwitches() {
    const Fabric found = Must(sim().ReadFabric(site().head()));
    const Fabric active = WithoutLinks(found, InactiveCables());
    const Routes routes = RoutesFromTables(found, Must(sim().ReadTables(site().head())));
    const Cycle loop = Verify(active, Align(routes, active)).credit_loop;
    return loop.empty() ? "" : Describe(active, loop);
  }

  // Runs `action`, and waits for the end of a sweep that has begun after it.
  void SweepAfter(const std::function<void()>& action) {
    action();
    // The first sweep to end may have been under way already.
    for (int sweep = 0; sweep < 2; ++sweep) {
      const int ups = site().opensm().subnet_ups();
      site().opensm().process().Signal(SIGHUP);
      Must(site().opensm().WaitForSubnetUp(ups + 1));
    }
  }

  RequestCounters OpenSmRequests(Guid node) { return model().Counters(node, Program::kOpenSm); }
};

struct Split {
  const char* name;
  Fabric (*make)();

  friend void PrintTo(const Split& split, std::ostream* out) { *out << split.name; }
};

class RejoinTest : public PluginTest, public testing::WithParamInterface<Split> {
 protected:
  // Cuts the cables around the half of the switches that is nearest to the head, one by one.
  void SplitInTwo() {
    std::vector<std::pair<std::size_t, Guid>> by_distance;
    const Guid head_port = whole().Find(site().head())->port(PortNum{1}).guid;
    for (const auto& [node, route] : DirectedRoutes(whole(), head_port)) {
      by_distance.emplace_back(route.size(), node);
    }
    std::ranges::sort(by_distance);
    std::set<Guid> near;
    for (std::size_t i = 0; i < by_distance.size() / 2; ++i) near.insert(by_distance[i].second);
    for (const PortId cable : SwitchCables(whole())) {
      if (near.contains(cable.node) != near.contains(whole().Find(cable)->peer->node)) {
        cables_.push_back(cable);
      }
    }
    for (const PortId cable : cables_) Must(sim().Unlink(cable));
    site().Settle(ReachableFrom(WithoutLinks(whole(), cables_), head_port));
    SweepAfter([] {});
  }

  std::vector<PortId> cables_;
};

TEST_P(RejoinTest, NoLinkBecomesActiveOnALoopAndNoHostWaits) {
  Make(GetParam().make()).BringUp();
  SplitInTwo();
  const Guid own_switch = whole().Find(site().head())->port(PortNum{1}).peer->node;
  const PortId host = *whole().Find(own_switch)->port(PortNum{1}).peer;
  ASSERT_NE(host.node, site().head());

  site().daemon().Signal(SIGSTOP);
  Must(sim().Clear(host.node));
  site().opensm().process().Signal(SIGSTOP);
  for (const PortId cable : cables_) Must(sim().ReLink(cable));
  Must(sim().ReLink(host.node));
  const int ups = site().opensm().subnet_ups();
  site().opensm().process().Signal(SIGCONT);
  site().opensm().process().Signal(SIGHUP);
  Must(site().opensm().WaitForSubnetUp(ups + 1));
  site().WaitFor("the host's link to be Active without the daemon",
                 [&] { return ActivePorts().contains(*whole().Find(host)->peer); });
  EXPECT_EQ(CreditLoopInSwitches(), "");

  site().daemon().Signal(SIGCONT);
  site().WaitFor("every link to be Active", [&] { return InactiveCables().empty(); });
  EXPECT_EQ(CreditLoopInSwitches(), "");
  ExpectSafeAndInSwitches(site().Settle(whole()));
}

INSTANTIATE_TEST_SUITE_P(Fabrics, RejoinTest,
                         testing::Values(Split{"dragonfly_72", [] { return Dragonfly(2); }},
                                         Split{"torus_54", [] { return Torus(3, 2); }}),
                         [](const auto& test) { return test.param.name; });

TEST_F(PluginTest, ANewMasterGivesUpASwitchThatIgnoresReadsAtItsFirstBlock) {
  const Map first = Make().BringUp();
  const Guid deaf = Named("leaf020");
  site().daemon().Stop();
  model().AddFault(deaf, {.attribute = kLftAttribute, .method = Method::kGet});
  model().ResetCounters();
  const int ups = site().opensm().subnet_ups();
  Must(site().StartOpenSm().WaitForSubnetUp(ups + 1));
  EXPECT_EQ(OpenSmRequests(deaf).timeouts, 3U);  // One in each attempt.
  EXPECT_EQ(OpenSmRequests(Named("leaf021")).lft_gets, 4U);
  model().ClearFaults(deaf);
  site().StartDaemon();
  EXPECT_EQ(site().Settle(whole()).routing, first.routing);
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);
}

TEST_F(PluginTest, OnlyTheSwitchThatIsMetAnewIsRead) {
  const Map first = Make().BringUp();
  site().daemon().Stop();
  SweepAfter([&] {
    for (int port = 5; port <= 8; ++port) Must(sim().Unlink(At("leaf010", port)));
  });
  model().ResetCounters();
  for (int port = 5; port <= 8; ++port) Must(sim().ReLink(At("leaf010", port)));
  site().WaitFor("the leaf's links to be Active", [&] { return InactiveCables().empty(); });
  EXPECT_EQ(OpenSmRequests(Named("leaf010")).lft_gets, 4U);
  EXPECT_EQ(model().Counters(Program::kOpenSm).lft_gets, 4U);
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);
}

TEST_F(PluginTest, ASlowSwitchTakesEachBlockAtTheFirstTry) {
  const Map first = Make().BringUp();
  const Guid slow = Named("leaf020");
  const PortId cable = At("leaf006", 6);
  site().StartOpenSm(std::string(kWithPlugin) + "sweep_on_trap FALSE\nsweep_interval 0\n");
  Must(site().opensm().WaitForSubnetUp(site().opensm().subnet_ups() + 1));
  site().Settle(whole());
  model().SetServiceTime(slow, 60ms);
  model().ResetCounters();
  Must(sim().Unlink(cable));
  const Map repaired = site().Settle(Without(cable));
  EXPECT_GT(OpenSmRequests(slow).lft_sets, 0U);
  EXPECT_EQ(OpenSmRequests(slow).retries, 0U);
  EXPECT_EQ(Compare(first, repaired).excess, 0U);
  ExpectSafeAndInSwitches(repaired);
}

TEST_F(PluginTest, ASwitchThatAnswersBusyGetsItsRepairAfterwards) {
  const Map first = Make(FatTree2(8)).BringUp();
  const Guid busy = Named("leaf003");
  const PortId cable = At("leaf006", 6);
  model().SetBusy(busy, 100);
  Must(sim().Unlink(cable));
  site().WaitFor("BUSY answers to OpenSM", [&] { return OpenSmRequests(busy).busy_answers > 1; });
  model().ClearFaults(busy);
  const Map repaired = site().Settle(Without(cable));
  EXPECT_EQ(Compare(first, repaired).excess, 0U);
  ExpectSafeAndInSwitches(repaired);
}

TEST_F(PluginTest, ASweepLeavesTheLinksOfAStalledSwitchActive) {
  const Map first = Make(FatTree2(8)).BringUp();
  const Guid stalled = Named("spine002");
  StartJobs(first, {Named("node0001"), Named("node0010")});
  const std::uint64_t writes = Writes();
  site().daemon().Stop();
  model().Stall(stalled);
  SweepAfter([] {});
  EXPECT_THAT(InactiveCables(), testing::IsEmpty());
  SweepAfter([&] { model().Resume(stalled); });
  EXPECT_EQ(jobs().Take().lost, 0U);
  EXPECT_EQ(Writes(), writes);
}

TEST_F(PluginTest, ANewMasterLeavesAlonePortsThatItCouldNotRead) {
  Make(FatTree2(4)).BringUp();
  site().daemon().Stop();
  // Only port 0 answers.
  model().AddFault(Named("spine002"), {.attribute = kPortInfoAttribute,
                                       .method = Method::kGet,
                                       .program = Program::kOpenSm,
                                       .skip = 1});
  const int ups = site().opensm().subnet_ups();
  Must(site().StartOpenSm().WaitForSubnetUp(ups + 1));
  EXPECT_THAT(InactiveCables(), testing::IsEmpty());
}

TEST_F(PluginTest, ALeafThatStallsDuringARepairLosesNoWorkingRoute) {
  const Map first = Make(FatTree2(8)).BringUp();
  const PortId cable = At("leaf002", 6);
  StartJobs(first, {Named("node0001"), Named("node0010")});
  model().Stall(Named("leaf003"), 5s);
  Must(sim().Unlink(cable));
  const Map repaired = site().Settle(Without(cable));
  EXPECT_EQ(Compare(first, repaired).excess, 0U);
  EXPECT_EQ(jobs().Take(first, repaired.fabric).lost_unharmed, 0U);
  ExpectSafeAndInSwitches(repaired);
}

TEST_F(PluginTest, ASwitchThatIsActiveAfterARebootIsWrittenByTheNextSweep) {
  const Map first = Make().BringUp();
  site().daemon().Stop();
  const Guid spine = Named("spine006");
  site().Meddle("wipe", spine, {"4"});
  SweepAfter([&] {
    // LinearFDBTop reads as 0.
    model().AddRewrite(spine, {.attribute = kSwitchInfoAttribute, .offset = 48, .length = 16});
  });
  model().ClearRewrites(spine);
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);
}

}  // namespace
}  // namespace mapperd::test
