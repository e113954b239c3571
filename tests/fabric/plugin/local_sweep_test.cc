// Local sweeps inside the real OpenSM. The judge is equivalence: a full sweep afterwards has
// nothing to change, and the SA says what a stock OpenSM says after the same changes.

#include <regex>

#include "common/base/files.h"
#include "fmt/format.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

constexpr char kRouteMode[] = "mode = 'route'\nhold_down = '300ms'\n";
constexpr int kLeaves = 4;

// Each leaf has three hosts on ports 1 to 3, and the two spines on ports 5 and 6. The host "twin"
// has its two ports on port 4 of leaf1 and of leaf2. The head is the last host of leaf4.
Fabric SmallTree() {
  FabricBuilder builder;
  const std::array spines = {builder.AddSwitch("spine1", kLeaves),
                             builder.AddSwitch("spine2", kLeaves)};
  const Guid twin = builder.AddHost("twin", 2);
  for (int number = 1; number <= kLeaves; ++number) {
    const Guid leaf = builder.AddSwitch(fmt::format("leaf{}", number), 6);
    for (int host = 1; host <= 3; ++host) {
      builder.Connect(leaf, builder.AddHost(fmt::format("node{}{}", number, host)));
    }
    if (number <= 2) builder.Connect(leaf, twin);
    builder.Connect({leaf, PortNum{5}}, {spines[0], static_cast<PortNum>(number)});
    builder.Connect({leaf, PortNum{6}}, {spines[1], static_cast<PortNum>(number)});
  }
  return builder.Build();
}

std::string ToolOutput(Site& site, std::vector<std::string> argv) {
  return Must(Run(Must(site.simulator().At(site.head(), std::move(argv), Program::kInstrument))))
      .output;
}

// Returns the number of Sets that the sweep has sent.
std::uint64_t SweepFully(Site& site, OpenSm& opensm) {
  const int ups = opensm.subnet_ups();
  site.model().ResetCounters();
  opensm.process().Signal(SIGHUP);
  Must(opensm.WaitForSubnetUp(ups + 1));
  return site.model().Counters(Program::kOpenSm).sets;
}

// The SA's records of these LIDs: node, port, P_Keys, the path from the head, and the groups.
std::string SaRecords(Site& site, int head_lid, std::span<const int> lids) {
  std::string records;
  for (const int number : lids) {
    const std::string lid = std::to_string(number);
    records += ToolOutput(site, {"saquery", "NR", lid});
    records += ToolOutput(site, {"saquery", "PIR", lid + "/1"});
    records += ToolOutput(site, {"saquery", "--smkey", "1", "PKTR", lid + "/1/0"});
    records += ToolOutput(site, {"saquery", "--src-to-dst", fmt::format("{}:{}", head_lid, lid)});
  }
  records += ToolOutput(site, {"saquery", "-g"});
  // LocalPort tells by which way the SMP came.
  return std::regex_replace(records, std::regex("\t+(LocalPort|port_num)[:.][^\n]*\n"), "");
}

class LocalSweepTest : public SiteTest {
 protected:
  void Start(const std::string& config = "", const std::string& settings = "") {
    site().StartDaemon(kRouteMode + settings);
    site().StartOpenSm(kWithPlugin + config);
  }

  // Makes a change, and waits until the daemon and OpenSM have both dealt with it.
  Map Change(const std::function<absl::Status()>& change, const Fabric& expected) {
    const int sweeps = site().opensm().sweeps();
    Must(change());
    Must(site().opensm().WaitForSweeps(sweeps + 1));
    return site().Settle(expected);
  }

  int FullSweeps() { return site().opensm().subnet_ups(); }
  std::string Members(std::initializer_list<const char*> hosts) {
    std::vector<std::string> guids;
    for (const char* host : hosts) guids.push_back(ToString(whole().Find(At(host, 1))->guid));
    return fmt::format("{}", fmt::join(guids, ", "));
  }
  // Returns the line of opensm.conf that names the file.
  std::string WritePartitions(std::initializer_list<const char*> red_hosts) {
    Must(ReplaceFile(
        scratch_ / "partitions.conf",
        fmt::format("Default=0x7fff, ipoib : ALL=full;\nred=0x0105, defmember=full : {};\n",
                    Members(red_hosts))));
    return fmt::format("partition_config_file {}\n", (scratch_ / "partitions.conf").string());
  }

  void TearDown() override {
    if (HasFailure()) std::cout << site().opensm().Log();
    SiteTest::TearDown();
  }

 private:
  const ScratchDir scratch_;
};

struct Options {
  const char* name;
  const char* config;
  const char* settings;

  friend void PrintTo(const Options& options, std::ostream* out) { *out << options.name; }
};

class EquivalenceTest : public LocalSweepTest, public testing::WithParamInterface<Options> {};

TEST_P(EquivalenceTest, AFullSweepAfterALocalOneChangesNothing) {
  Site stock(SmallTree());
  Make(SmallTree());
  const Guid newcomer = Named("node32");
  const Guid replacement{Raw(Named("node43")) + 0x1000};
  const std::string config = WritePartitions({"node11", "node22", "node32", "twin"}) +
                             "sweep_interval 0\n" + GetParam().config;
  for (Site* each : {&stock, &site()}) Must(each->simulator().Unlink(newcomer));
  Must(stock.StartOpenSm(config).WaitForSubnetUp());
  Start(config, GetParam().settings);
  site().Settle(Without(newcomer));
  SweepFully(site(), site().opensm());
  const std::uint64_t idle_sets = SweepFully(site(), site().opensm());  // Those of the MFTs.

  const auto leave = [](auto what) { return [what](Simulator& sim) { return sim.Unlink(what); }; };
  const auto come = [](auto what) { return [what](Simulator& sim) { return sim.ReLink(what); }; };
  const Guid host = Named("node22");
  const struct {
    const char* what;
    std::function<absl::Status(Simulator&)> change;
    Fabric expected;
    bool is_local = true;
  } kStory[] = {
      {"a new host comes", come(newcomer), whole()},
      {"a host reboots", [&](Simulator& sim) { return sim.Clear(host); }, Without(host)},
      {"it returns", come(host), whole()},
      {"one of two ports leaves", leave(At("twin", 2)), Without(At("twin", 2))},
      {"it returns", come(At("twin", 2)), whole()},
      {"a cable fails", leave(At("leaf2", 6)), Without(At("leaf2", 6))},
      {"it returns", come(At("leaf2", 6)), whole()},
      {"a leaf leaves", [&](Simulator& sim) { return sim.Clear(Named("leaf3")); },
       Without(Named("leaf3")), false},
      {"it returns", come(Named("leaf3")), whole()},
      {"a host leaves", leave(host), Without(host)},
      {"it is replaced",
       [&](Simulator& sim) {
         Must(sim.Clear(host));
         Must(sim.SetGuid(host, replacement));
         return sim.ReLink(host);
       },
       whole()},
  };
  for (const auto& [what, change, expected, is_local] : kStory) {
    SCOPED_TRACE(what);
    const int full_sweeps = FullSweeps();
    const Map map = Change([&, &change = change] { return change(sim()); }, expected);
    Must(change(stock.simulator()));
    SweepFully(stock, stock.opensm());
    SweepFully(stock, stock.opensm());

    std::vector<int> lids;
    for (const EndPort& end : map.fabric.end_ports()) {
      const std::string& name = map.fabric.Find(end.id.node)->description;
      if (std::regex_search(name, std::regex("node22|node32|twin|leaf2"))) {
        lids.push_back(Raw(end.lid));
      }
    }
    const int head_lid = Raw(LidOf(map, "node43"));
    const std::string records = SaRecords(site(), head_lid, lids);
    EXPECT_THAT(records, testing::AllOf(HasSubstr("PathRecord dump"), HasSubstr("0x8105")));
    EXPECT_EQ(records, SaRecords(stock, head_lid, lids));
    if (!is_local) {
      SweepFully(site(), site().opensm());
      continue;
    }
    EXPECT_EQ(FullSweeps(), full_sweeps);
    EXPECT_EQ(SweepFully(site(), site().opensm()), idle_sets);
    ExpectSafeAndInSwitches(map);
    ASSERT_FALSE(HasFailure());
  }
}

INSTANTIATE_TEST_SUITE_P(
    , EquivalenceTest,
    testing::Values(Options{"Partitions", "", ""},
                    Options{"QosLmcAndMKey",
                            "qos TRUE\nlmc 1\nm_key 0x77\nm_key_protection_level 2\n",
                            "m_key = 0x77\n"}),
    testing::PrintToStringParamName());

TEST_F(LocalSweepTest, AStandbyTakesOverWhatLocalSweepsHaveDone) {
  Make(SmallTree());
  Start("sm_priority 2\n");
  site().Settle(whole());
  const auto standby =
      Must(OpenSm::Start(sim(), Named("node11"),
                         site().OpenSmOptionsFor(std::string(kWithPlugin) +
                                                 "sm_priority 1\nsminfo_polling_timeout 200\n")));
  Must(standby->WaitForLog("Entering STANDBY state"));
  site().WaitForMap("the standby",
                    [](const Map& map) { return map.fabric.managers().size() == 2; });
  SweepFully(site(), site().opensm());

  const int full_sweeps = FullSweeps();
  const Guid neighbour = Named("node12");  // The standby is read again with it.
  Change([&] { return sim().Clear(neighbour); }, Without(neighbour));
  const Map before = Change([&] { return sim().ReLink(neighbour); }, whole());
  EXPECT_EQ(FullSweeps(), full_sweeps);

  const std::uint64_t writes = Writes();
  Must(site().opensm().Kill());
  Must(standby->WaitForSubnetUp());
  EXPECT_EQ(Writes(), writes);
  EXPECT_EQ(Must(sim().ReadFabric(site().head())).Find(At("node12", 1))->lid,
            LidOf(before, "node12"));
}

TEST_F(LocalSweepTest, AManagerOfHigherPriorityStillBecomesTheMaster) {
  Make(SmallTree());
  Start("sm_priority 1\nsweep_interval 0\n");
  site().Settle(whole());
  const auto other =
      Must(OpenSm::Start(sim(), Named("node11"),
                         site().OpenSmOptionsFor(std::string(kWithPlugin) + "sm_priority 2\n")));
  EXPECT_EQ(other->WaitForSubnetUp(), absl::OkStatus());
  EXPECT_EQ(site().opensm().WaitForLog("Entering STANDBY state"), absl::OkStatus());
}

TEST_F(LocalSweepTest, AGroupLosesAMemberThatLeavesAndTakesItBack) {
  Make(SmallTree());
  Start("sweep_interval 0\n");
  site().Settle(whole());
  Lid group{};
  for (const char* host : {"node11", "node21", "node31"})
    group = Must(sim().JoinBroadcastGroup(Named(host)));
  const auto wait_for_branch = [&](bool is_wanted) {
    site().WaitFor("the group's tables", [&] {
      return Must(sim().ReadGroup(site().head(), group)).contains(At("leaf2", 1)) == is_wanted;
    });
  };
  wait_for_branch(true);
  const Guid host = Named("node21");
  Change([&] { return sim().Clear(host); }, Without(host));
  wait_for_branch(false);
  Change([&] { return sim().ReLink(host); }, whole());
  Must(sim().JoinBroadcastGroup(host));
  wait_for_branch(true);
}

TEST_F(LocalSweepTest, AHostIsNotActiveWithAKeyThatItHasLost) {
  Make(SmallTree());
  Start(WritePartitions({"node11", "node41"}));
  site().Settle(whole());
  const Guid host = Named("node41");
  const auto ask = [&](const char* attribute) {
    return ToolOutput(site(), {"smpquery", "-D", attribute, "0,1,1"});
  };
  ASSERT_THAT(ask("pkeys"), HasSubstr("0x8105"));
  Change([&] { return sim().Unlink(host); }, Without(host));
  WritePartitions({"node11"});

  model().SetServiceTime(host, 30ms);  // So that each step lasts for several readings.
  model().Stall(host);
  Must(sim().ReLink(host));
  ASSERT_THAT(ask("pkeys"), HasSubstr("0x8105"));
  model().Resume(host);
  site().WaitFor("the key to go", [&] {
    const bool is_active = std::regex_search(ask("portinfo"), std::regex(R"(\nLinkState:\.+A)"));
    const bool has_key = ask("pkeys").find("0x8105") != std::string::npos;
    EXPECT_FALSE(is_active && has_key);
    return !has_key || HasFailure();
  });
  site().Settle(whole());
}

TEST_F(LocalSweepTest, OnlyTheHostsLeafIsRead) {
  Make();
  Start("sweep_interval 0\n");
  site().Settle(whole());
  SweepFully(site(), site().opensm());
  const Guid host = Named("node0050");
  Change([&] { return sim().Clear(host); }, Without(host));
  model().ResetCounters();
  Change([&] { return sim().ReLink(host); }, whole());
  EXPECT_GT(model().Counters(Named("leaf013"), Program::kOpenSm).requests, 0U);
  for (const char* other : {"leaf001", "leaf014", "node0054"}) {
    EXPECT_EQ(model().Counters(Named(other), Program::kOpenSm).requests, 0U) << other;
  }
  EXPECT_THAT(site().opensm().Log(), HasSubstr("GID in service"));
}

TEST_F(LocalSweepTest, TheSaLearnsOfAHostsNewCapabilities) {
  Make(SmallTree());
  Start("sweep_interval 0\n");
  const std::string lid = std::to_string(Raw(LidOf(site().Settle(whole()), "node21")));
  SweepFully(site(), site().opensm());
  const int full_sweeps = FullSweeps();
  ASSERT_THAT(ToolOutput(site(), {"saquery", "PIR", lid}),
              Not(HasSubstr("IsDeviceManagementSupported")));

  const int sweeps = site().opensm().sweeps();
  // Bit 19 of CapabilityMask.
  model().AddRewrite(Named("node21"),
                     {.attribute = kPortInfoAttribute, .offset = 172, .length = 1, .value = 1});
  model().SendTrap(At("node21", 1), 144);
  Must(site().opensm().WaitForSweeps(sweeps + 1));
  EXPECT_THAT(ToolOutput(site(), {"saquery", "PIR", lid}),
              HasSubstr("IsDeviceManagementSupported"));
  EXPECT_EQ(FullSweeps(), full_sweeps);
}

TEST_F(LocalSweepTest, PollsCoverALostTrap) {
  Make(SmallTree());
  Start("sweep_interval 1\n");
  site().Settle(whole());
  SweepFully(site(), site().opensm());
  const int full_sweeps = FullSweeps();
  model().SetTrapsLost(true);
  for (const char* host : {"node11", "node21", "node31"}) {
    Change([&] { return sim().Clear(Named(host)); }, Without(Named(host)));
    Change([&] { return sim().ReLink(Named(host)); }, whole());
  }
  EXPECT_EQ(FullSweeps(), full_sweeps);
}

TEST_F(LocalSweepTest, ASwitchThatIsReplacedBeforeItIsReadIsNotTakenForOpenSmsOwnNode) {
  Make(SmallTree());
  Start("sweep_interval 0\n");
  site().Settle(whole());
  SweepFully(site(), site().opensm());
  const int full_sweeps = FullSweeps();
  site().daemon().Signal(SIGSTOP);  // The sweep is held, and then uses routes that are out of date.
  model().SendTrap(At("leaf3", 1), 128);
  Must(sim().ReplaceSwitch(Named("leaf3"), Guid{Raw(Named("leaf3")) + 0x100000}));
  Must(sim().ReLink(Named("leaf3")));
  Must(site().opensm().WaitForLog("a full sweep follows the local one"));
  site().daemon().Signal(SIGCONT);
  Must(site().opensm().WaitForSubnetUp(full_sweeps + 1));
  ExpectSafeAndInSwitches(site().Settle(whole()));
}

TEST_F(LocalSweepTest, AFullSweepFollowsAFailedSet) {
  Make(SmallTree());
  Start("sweep_interval 0\n");
  site().Settle(whole());
  const Guid host = Named("node21");
  Change([&] { return sim().Clear(host); }, Without(host));
  const int full_sweeps = FullSweeps();
  // The first try and its three retries.
  model().AddFault(host, {.attribute = kPortInfoAttribute, .method = Method::kSet, .count = 4});
  Change([&] { return sim().ReLink(host); }, whole());
  Must(site().opensm().WaitForSubnetUp(full_sweeps + 1));
  EXPECT_THAT(site().opensm().Log(), HasSubstr("a full sweep follows the local one: a request"));
}

TEST_F(LocalSweepTest, OpenSmSweepsFullyIfTheSettingIsOffOrNoDaemonRuns) {
  Make(SmallTree());
  Start("sweep_interval 0\n", "local_sweeps = false\n");
  site().Settle(whole());
  const Guid host = Named("node21");
  Change([&] { return sim().Clear(host); }, Without(host));
  EXPECT_EQ(site().opensm().CountInLog("local sweep done"), 0);

  site().StartDaemon(kRouteMode);
  site().Settle(Without(host));
  const int warnings = site().opensm().CountInLog("no daemon in route mode answers");
  site().daemon().Stop();
  Must(site().opensm().WaitForLog("no daemon in route mode answers", warnings + 1));
  const int full_sweeps = FullSweeps();
  Must(sim().ReLink(host));
  Must(site().opensm().WaitForSubnetUp(full_sweeps + 1));
}

}  // namespace
}  // namespace mapperd::test
