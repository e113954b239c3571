// Observe mode beside stock OpenSM: notices, polling, counters and adaptive routing.

#include <csignal>
#include <set>

#include "absl/strings/str_split.h"
#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "libmapclient/include/mapclient.h"
#include "tests/fabric/site_test.h"
#include "tools/sim/model/fields.h"

namespace mapperd::test {
namespace {

using testing::ElementsAre;

// ft2-32: leaf001 to leaf008 have hosts on ports 1 to 4 and spines on 5 to 8.
class ObserveTest : public SiteTest {
 protected:
  // A busy machine must not pass for a silent subnet administrator.
  void Start(const std::string& settings) {
    Command command = site().DaemonCommand("probe_timeout = '2s'\n" + settings);
    command.environment["MAPPERD_TAP_LOG"] = sim().directory() / "sent";
    site().StartDaemon(std::move(command));
  }
  int Stop() { return site().daemon().Stop(); }
  void Signal(int signal) { site().daemon().Signal(signal); }

  void RestartOpenSm(const std::string& config) {
    Must(site().opensm().Kill());
    const int sweeps = site().opensm().subnet_ups();
    Must(site().StartOpenSm(config).WaitForSubnetUp(sweeps + 1));
  }

  // "CLASS METHOD ATTRIBUTE" of every datagram so far.
  std::multiset<std::string> Sent() {
    return absl::StrSplit(Must(ReadFile(sim().directory() / "sent", 1 << 28)), '\n',
                          absl::SkipEmpty());
  }
  // What the administrator itself lists.
  bool IsSubscribed() {
    const Finished listed = Must(test::Run(Must(sim().At(site().head(), {"saquery", "IIR"}))));
    return listed.output.find("InformInfoRecord") != std::string::npos;
  }

  Map WaitForTablesOf(const Fabric& expected) {
    return site().WaitForMap("the master's tables", [&](const Map& map) {
      return IsSettled(map, expected) && Verify(map.fabric, map.routing.routes).SafeForHosts() &&
             site().EntriesDifferingFrom(map) == 0;
    });
  }

  void SetCounter(PortId port, const std::string& assignment) {
    Must(sim().Console(fmt::format("PerformanceSet \"{}-{:016x}\"[{}] PortCounters.{}",
                                   whole().RowOf(port.node) ? 'S' : 'H', Raw(port.node),
                                   Raw(port.port), assignment)));
  }
  Health WaitForHealth(std::string_view what, const std::function<bool(const Health&)>& holds) {
    Health health;
    site().WaitFor(what, [&] {
      const absl::StatusOr<ApiClient> client = ReaderAt(site().run_dir());
      const auto answer = client.ok() ? client->GetHealth() : client.status();
      return answer.ok() && holds(health = *answer);
    });
    return health;
  }
};

TEST_F(ObserveTest, FollowsNoticesAcrossARestartAndSendsNoSetToAnySwitchOrPort) {
  Must(Make(FatTree2(8)).StartOpenSm("").WaitForSubnetUp());
  // At one probe a second, polling would take minutes to find these changes.
  Start("probe_rate = 1");
  WaitForNote("through the subnet manager's notices");
  site().Settle(whole());
  EXPECT_TRUE(IsSubscribed());

  Must(sim().Clear(Named("node0007")));
  site().Settle(Without(Named("node0007")));
  site().WaitFor("OpenSM's notice of the port", [&] { return Sent().count("03 86 0002") >= 2; });
  Must(sim().ReLink(Named("node0007")));
  site().Settle(whole());
  EXPECT_EQ(Stop(), 0);
  EXPECT_FALSE(IsSubscribed());

  Start("");
  site().WaitFor("a subscription", [&] { return IsSubscribed(); });
  RestartOpenSm("");
  site().WaitFor("a subscription with the new master", [&] { return IsSubscribed(); });
  const std::size_t answered = Sent().count("03 86 0002");
  Must(sim().Unlink(At("leaf003", 6)));
  WaitForTablesOf(Without(At("leaf003", 6)));
  site().WaitFor("a notice", [&] { return Sent().count("03 86 0002") > answered; });
  site().WaitFor("counters", [&] { return Sent().contains("04 01 0012"); });
  EXPECT_EQ(Stop(), 0);

  std::set<std::string> no_gets;
  for (const std::string& line : Sent()) {
    if (line.substr(3, 2) != "01") no_gets.insert(line);
  }
  // SubnAdmSet(InformInfo) and SubnAdmReportResp(Notice).
  EXPECT_THAT(no_gets, ElementsAre("03 02 0003", "03 86 0002"));
}

// The head has a switch of its own, whose port 1 leads to 1,080 other hosts.
Fabric ManyHostsBehindOneCable() {
  FabricBuilder builder;
  const Guid edge = builder.AddSwitch("edge", 2);
  const Guid root = builder.AddSwitch("root", 31);
  builder.Connect(edge, root);
  builder.Connect(edge, builder.AddHost("head"));
  for (int number = 0; number < 30; ++number) {
    const Guid leaf = builder.AddSwitch(fmt::format("leaf{}", number), 37);
    builder.Connect(root, leaf);
    for (int host = 0; host < 36; ++host) {
      builder.Connect(leaf, builder.AddHost(fmt::format("node{}-{}", number, host)));
    }
  }
  return builder.Build();
}

// OpenSM has room for 1,000 unanswered requests, and its Reports to subscribers count.
TEST_F(ObserveTest, OpenSmOutlivesTheLossOfAThousandPortsWhileTheDaemonAnswersNothing) {
  const Fabric fabric = ManyHostsBehindOneCable();
  OpenSm& opensm = Make(fabric, NodeCalled(fabric, "head").guid).StartOpenSm("sweep_interval 0\n");
  Must(opensm.WaitForSubnetUp());
  Start("");
  site().Settle(whole());
  WaitForNote("through the subnet manager's notices");

  Signal(SIGSTOP);
  const int sweeps = opensm.subnet_ups();
  Must(sim().Unlink(At("edge", 1)));
  site().WaitFor("the end of the sweep, or of OpenSM",
                 [&] { return opensm.subnet_ups() > sweeps || !opensm.process().Running(); });
  Signal(SIGCONT);
  ASSERT_EQ(opensm.process().Wait(Duration::zero()), std::nullopt) << "OpenSM's exit status";
  // The stopped daemon may have lost every notice, so the switch repeats its trap.
  site().WaitFor("the split", [&] {
    model().SendTrap(At("edge", 1), 128);
    return WaitUntil([&] { return Count(site().ActiveMap().fabric).switches == 1; },
                     std::chrono::seconds(10));
  });
}

TEST_F(ObserveTest, PollsWhereNoNoticeComesAndSaysSo) {
  Make(FatTree3(6));
  model().SetReportsLost(true);
  Start("");
  WaitForNote("by polling alone: there are no notices, as no subnet manager is master");
  Must(site().StartOpenSm("").WaitForSubnetUp());
  WaitForTablesOf(whole());

  // The daemon looks only when the sweep has cleared every PortStateChange.
  const auto hide = [&](const std::function<absl::Status()>& change) {
    const int sweeps = site().opensm().subnet_ups();
    Signal(SIGSTOP);
    Must(change());
    Must(site().opensm().WaitForSubnetUp(sweeps + 1));
    Signal(SIGCONT);
  };
  hide([&] { return sim().Clear(Named("node0007")); });
  WaitForTablesOf(Without(Named("node0007")));
  hide([&] { return sim().ReLink(Named("node0007")); });
  WaitForTablesOf(whole());
  hide([&] { return sim().Unlink(At("leaf005", 6)); });
  WaitForTablesOf(Without(At("leaf005", 6)));
  WaitForNote("no notice came of the last change");
  EXPECT_EQ(site().Status()->problems, "");
}

TEST_F(ObserveTest, ReportsCountersThatRiseAndCablesThatFlapButNoReboot) {
  Must(Make(FatTree2(8)).StartOpenSm("").WaitForSubnetUp());
  const PortId noisy = At("leaf002", 5);
  SetCounter(noisy, "SymbolErrorCounter=100");
  SetCounter(At("leaf004", 7), "PortRcvErrors=9");
  Start("probe_rate = 20_000");
  Health health = WaitForHealth("a comparison", [](const Health& now) {
    return now.ports_compared > 0 && now.ports_compared == now.ports_watched;
  });
  EXPECT_EQ(health, (Health{.ports_compared = 128, .ports_watched = 128}));

  for (int round = 0; round < 2; ++round) {
    Must(sim().Unlink(At("leaf003", 6)));
    Must(sim().Clear(Named("node0020")));
    site().Settle(WithoutNodes(Without(At("leaf003", 6)), std::array{Named("node0020")}));
    Must(sim().ReLink(At("leaf003", 6)));
    Must(sim().ReLink(Named("node0020")));
    site().Settle(whole());
  }
  SetCounter(noisy, "SymbolErrorCounter=107");
  SetCounter(At("node0001", 1), "LocalLinkIntegrityErrors=15");
  SetCounter(At("leaf007", 2), "LinkDownedCounter=3");
  const auto rise_at = [&](const Health& now, PortId port) {
    const auto rise = std::ranges::find(now.rises, port, &Rise::port);
    return rise == now.rises.end() ? Rise{} : *rise;
  };
  health = WaitForHealth("the findings", [&](const Health& now) {
    return now.flaps.size() >= 2 && rise_at(now, noisy).by > 0 &&
           rise_at(now, At("node0001", 1)).saturated;
  });
  EXPECT_EQ(rise_at(health, noisy).by, 7U);
  EXPECT_EQ(rise_at(health, At("leaf004", 7)).by, 0U);
  std::vector<std::pair<PortId, std::uint32_t>> flaps;
  flaps.reserve(health.flaps.size());
  for (const Flap& flap : health.flaps) flaps.emplace_back(flap.link, flap.failures);
  EXPECT_THAT(flaps, ElementsAre(std::pair(At("leaf003", 6), 2), std::pair(At("leaf007", 2), 3)));

  const std::string lid =
      std::to_string(Raw(site().ActiveMap().fabric.Find(noisy.node)->ports[0].lid));
  EXPECT_THAT(Must(OutputOf(Must(sim().At(site().head(), {"perfquery", lid, "5"})))),
              testing::ContainsRegex("SymbolErrorCounter:\\.+107"));
}

TEST_F(ObserveTest, ALimitedMemberReadsNoCountersAndSaysSo) {
  Make(FatTree2(8));
  const std::filesystem::path partitions = sim().directory() / "limited.conf";
  Must(ReplaceFile(partitions, "Default=0x7fff : ALL=limited, SELF=full;\n"));
  // A manager's own port is always a full member.
  const std::unique_ptr<OpenSm> elsewhere = Must(OpenSm::Start(
      sim(), Named("node0001"), {.config = "partition_config_file " + partitions.string() + "\n"}));
  Must(elsewhere->WaitForSubnetUp());
  Start("");
  WaitForNote("not a full member of the default partition");
  EXPECT_FALSE(Sent().contains("04 01 0012"));
}

class AdaptiveTest : public ObserveTest {
 protected:
  // Quantum switches under OpenSM's own routes.
  void SetUp() override {
    const Fabric plain = FatTree2(8);
    std::vector<Node> nodes(plain.nodes().begin(), plain.nodes().end());
    for (Node& node : nodes) {
      node.vendor_id = 0x2c9;
      if (node.IsSwitch()) node.device_id = 0xd2f0;
    }
    Must(Make(Fabric(std::move(nodes))).StartOpenSm("").WaitForSubnetUp());
  }
  // Every switch says that it is on, whatever is written to its LFT.
  void ReportAdaptiveRouting() {
    const auto [offset, length] = adaptive_routing_info::kEnabled;
    model().AddRewrite(kEveryNode, {kAdaptiveRoutingAttribute, std::nullopt, offset, length, 1});
  }
  void StartProbingFast(const std::string& settings) { Start("probe_rate = 20_000\n" + settings); }
  void WaitForRouteMode() {
    site().WaitForMap("mapperd's routes", [](const Map& map) { return map.mode == Mode::kRoute; });
  }
};

TEST_F(AdaptiveTest, RouteModeOnlyObservesUntilItIsAskedToTakeOver) {
  ReportAdaptiveRouting();
  StartProbingFast("mode = 'route'");
  RestartOpenSm(kWithPlugin);
  WaitForProblem("take_over_adaptive = true");
  WaitForNote("routes are approximate: adaptive routing may be on in leaf001");
  const Map first = site().Settle(whole());
  EXPECT_EQ(first.mode, Mode::kObserve);
  mapc_snapshot* snapshot = nullptr;
  mapc_info info{};
  ASSERT_EQ(mapc_snapshot_open(site().run_dir().c_str(), &snapshot), MAPC_OK);
  EXPECT_EQ(mapc_snapshot_info(snapshot, &info, sizeof info), MAPC_OK);
  EXPECT_EQ(info.adaptive_switches, 12U);
  mapc_snapshot_close(snapshot);

  const PortId cable = At("leaf003", 6);
  const std::uint64_t writes = Writes();
  const int sweeps = site().opensm().subnet_ups();
  site().opensm().process().Signal(SIGHUP);
  Must(site().opensm().WaitForSubnetUp(sweeps + 1));
  EXPECT_EQ(Writes(), writes);
  EXPECT_EQ(site().EntriesDifferingFrom(first), 0U);

  StartProbingFast("mode = 'route'\ntake_over_adaptive = true");
  WaitForRouteMode();
  Must(sim().Unlink(cable));
  ExpectSafeAndInSwitches(site().Settle(Without(cable)));
  EXPECT_EQ(site().Status()->problems, "");
  EXPECT_THAT(site().Status()->notes, HasSubstr("routes are approximate"));
}

TEST_F(AdaptiveTest, RoutesThatNoPlugInWasGivenAreNoTakeover) {
  StartProbingFast("mode = 'route'");
  WaitForProblem("has no mapperd plug-in");
  ReportAdaptiveRouting();
  WaitForProblem("take_over_adaptive = true");
  RestartOpenSm(kWithPlugin);
  EXPECT_EQ(site().Settle(whole()).mode, Mode::kObserve);
}

TEST_F(AdaptiveTest, TablesThatAnotherEngineWroteMeanwhileAreNotTakenBack) {
  StartProbingFast("mode = 'route'");
  RestartOpenSm(kWithPlugin);
  WaitForRouteMode();
  const Map own = site().Settle(whole());
  ReportAdaptiveRouting();
  WaitForNote("routes are approximate");
  RestartOpenSm("scatter_ports 7\n");
  ASSERT_GT(site().EntriesDifferingFrom(own), 0U);

  RestartOpenSm(kWithPlugin);
  WaitForProblem("take_over_adaptive = true");
  EXPECT_EQ(WaitForTablesOf(whole()).mode, Mode::kObserve);
}

TEST_F(AdaptiveTest, ASwitchThatTurnsAdaptiveLaterStopsNoRepair) {
  StartProbingFast("mode = 'route'");
  site().StartOpenSm();
  WaitForRouteMode();
  EXPECT_THAT(site().Status()->notes, Not(HasSubstr("approximate")));

  ReportAdaptiveRouting();
  WaitForNote("routes are approximate");
  StartProbingFast("mode = 'route'");  // The plug-in then shows it tables, which are its own.
  site().Settle(whole());
  const PortId cable = At("leaf003", 6);
  Must(sim().Unlink(cable));
  const Map map = site().Settle(Without(cable));
  EXPECT_EQ(map.mode, Mode::kRoute);
  ExpectSafeAndInSwitches(map);
}

}  // namespace
}  // namespace mapperd::test
