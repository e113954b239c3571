// Discovery and the harness, on the real ibsim and OpenSM, against the stock tools.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/fabric/changes.h"
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "core/formats/tables.h"
#include "fmt/core.h"
#include "tools/sim/opensm.h"
#include "tools/sim/traffic.h"

namespace mapperd::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

#define ASSERT_OK(status) ASSERT_EQ(status, absl::OkStatus())

class DiscoveryTest : public testing::Test {
 protected:
  void Start(Fabric fabric) {
    fabric_ = std::move(fabric);
    simulator_ = Simulator::Start(fabric_).value();
    probe_ = Process::StartWithConsole(
                 simulator_->At(HostOf(fabric_), {Built("test-bin/mapperd-probe")}).value())
                 .value();
    ASSERT_EQ(Ask("open - 0 16"), "");
    ASSERT_EQ(Ask("discover"), "");
  }

  // The manager sits at the second host.
  std::unique_ptr<OpenSm> StartOpenSm(OpenSmOptions options = {}) {
    auto opensm = OpenSm::Start(*simulator_, HostOf(fabric_, 1), std::move(options)).value();
    EXPECT_EQ(opensm->WaitForSubnetUp(), absl::OkStatus());
    return opensm;
  }

  std::string Ask(std::string_view line) { return probe_->Ask(line, "probe> ").value(); }
  Fabric Seen() { return ParseDump("ours", Ask("dump")).value(); }

  Guid Named(std::string_view description) const {
    const auto named = [&](const Node& node) { return node.description.starts_with(description); };
    return std::ranges::find_if(fabric_.nodes(), named)->guid;
  }
  PortId At(std::string_view description, int port) const {
    return {Named(description), static_cast<PortNum>(port)};
  }

  void ExpectWhatIbnetdiscoverFinds() {
    const Fabric ours = AsInADump(Seen());
    const Fabric theirs = simulator_->ReadFabric(HostOf(fabric_)).value();
    EXPECT_EQ(Count(ours), Count(fabric_));
    EXPECT_TRUE(ours == theirs) << Summarize(theirs, ours);
  }

  // Refreshes one switch, which must show a change and leave none unseen.
  void ExpectRefreshToCatchUp(std::string_view name) {
    EXPECT_THAT(Ask("compare"), StartsWith("differs"));
    EXPECT_EQ(Ask("refresh " + ToString(Named(name))), "");
    EXPECT_EQ(Ask("compare"), "");
  }

  Fabric fabric_;
  std::unique_ptr<Simulator> simulator_;
  std::optional<Process> probe_;
};

std::string TestName(const testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

class SiteDiscoveryTest : public DiscoveryTest, public testing::WithParamInterface<const char*> {};

TEST_P(SiteDiscoveryTest, FindsWhatIbnetdiscoverFinds) {
  SKIP_WITHOUT_SITE_FILES();
  Start(ParseDump(GetParam(), ReadFile(SiteFile(GetParam()), kMaxDumpBytes).value()).value());
  ExpectWhatIbnetdiscoverFinds();
  // On the two largest sites, OpenSM's cold start takes longer than the rest of this file.
  if (fabric_.switches().size() > 100 && std::getenv("MAPPERD_SLOW_TESTS") == nullptr) return;
  const auto opensm = StartOpenSm();
  EXPECT_EQ(Ask("discover"), "");
  ExpectWhatIbnetdiscoverFinds();
}

INSTANTIATE_TEST_SUITE_P(Sites, SiteDiscoveryTest,
                         testing::Values("avakas.ports", "dgx-ndr.ibnet", "lab-edr-errorline.ibnet",
                                         "manpage-voltaire-g.ibnet", "plafrim2-net0.ports",
                                         "psmn-x5-qdr.ibnet", "putty-hdr.ibnet",
                                         "selene-compute-hdr.ibnet", "sx6036-qdr-152.ibnet",
                                         "ufm-lab-mixed.ibnet"),
                         TestName);

class ShapeDiscoveryTest : public SiteDiscoveryTest {};

TEST_P(ShapeDiscoveryTest, FindsWhatIbnetdiscoverAndDumpFtsFind) {
  Start(GetParam() == std::string("random") ? RandomFabric(7, 12) : Generate(GetParam()).value());
  ExpectWhatIbnetdiscoverFinds();
  const auto opensm = StartOpenSm({.config = "lmc 1\nreassign_lids TRUE"});
  EXPECT_EQ(Ask("discover"), "");
  ExpectWhatIbnetdiscoverFinds();

  const Fabric seen = Seen();
  EXPECT_EQ(seen.Find(PortId{HostOf(seen), PortNum{1}})->lmc, 1);
  const Routes theirs = RoutesFromTables(seen, simulator_->ReadTables(HostOf(seen)).value());
  EXPECT_THAT(theirs.unread, testing::IsEmpty());
  EXPECT_THAT(*theirs.columns.back(), testing::Each(testing::Ne(kNoRoute)));
  EXPECT_TRUE(RoutesFromTables(seen, ParseTables("ours", Ask("tables")).value()) == theirs);
}

INSTANTIATE_TEST_SUITE_P(Shapes, ShapeDiscoveryTest,
                         testing::Values("ft3-128-cut3", "torus-108", "dragonfly-72", "random"),
                         TestName);

// Leaves have hosts on ports 1 to 3 and spines on 4 to 6.
TEST_F(DiscoveryTest, RefreshEqualsDiscoveryAfterEachKindOfChange) {
  Start(FatTree3(6));
  StartOpenSm().reset();  // Ports are Active, and nothing else changes them.
  ASSERT_EQ(Ask("discover"), "");
  Simulator& sim = *simulator_;
  const auto move = [&](PortId from, PortId end, PortId to) {
    absl::Status status = sim.Unlink(from);
    status.Update(sim.Link(end, to));
    return status;
  };
  const auto replace = [&](Guid node) {
    absl::Status status = sim.Clear(node);
    status.Update(sim.SetGuid(node, Guid{0xabc000}));
    status.Update(sim.ReLink(node));
    return status;
  };
  const struct {
    const char* what;
    std::function<absl::Status()> change;
    const char* trap;
  } story[] = {
      {"an uplink fails", [&] { return sim.Unlink(At("leaf002", 4)); }, "leaf002"},
      {"it returns", [&] { return sim.ReLink(At("leaf002", 4)); }, "spine001"},
      {"our own uplink fails", [&] { return sim.Unlink(At("leaf001", 4)); }, "spine001"},
      {"a host goes down", [&] { return sim.Clear(Named("node0054")); }, "leaf018"},
      {"it returns with no LID", [&] { return sim.ReLink(Named("node0054")); }, "leaf018"},
      {"an adapter is replaced", [&] { return replace(Named("node0053")); }, "leaf018"},
      {"a host moves", [&] { return move(At("node0010", 1), At("node0010", 1), At("leaf001", 4)); },
       "leaf001"},
      {"an uplink moves",
       [&] { return move(At("leaf009", 5), At("leaf009", 5), At("leaf004", 1)); }, "leaf009"},
      {"a spine fails", [&] { return sim.Unlink(Named("spine002")); }, "leaf003"},
      {"it returns", [&] { return sim.ReLink(Named("spine002")); }, "leaf002"},
      {"a leaf fails", [&] { return sim.Clear(Named("leaf017")); }, "spine016"},
      {"it returns", [&] { return sim.ReLink(Named("leaf017")); }, "spine018"},
  };
  for (const auto& [what, change, trap] : story) {
    SCOPED_TRACE(what);
    ASSERT_OK(change());
    EXPECT_THAT(Ask("poll"), HasSubstr(ToString(Named(trap))));
    ExpectRefreshToCatchUp(trap);
    EXPECT_EQ(Ask("poll"), "");
  }

  ASSERT_OK(sim.Baselid(At("node0020", 1), Lid{777}));
  EXPECT_EQ(Ask("audit"), ToString(Named("leaf007")) + " ");
  ExpectRefreshToCatchUp("leaf007");
  ASSERT_OK(sim.Baselid(At("node0020", 1), Lid{778}));
  EXPECT_EQ(Ask("ports " + ToString(fabric_.Find(At("node0020", 1))->guid)), "");
  EXPECT_EQ(Ask("compare"), "");
}

TEST_F(DiscoveryTest, LossyAndDeadPortsTakeNothingKnownAway) {
  Start(FatTree2(6));
  const std::string before = Ask("dump");
  ASSERT_OK(simulator_->Error(At("node0007", 1), 50));
  ASSERT_OK(simulator_->Error(At("node0008", 1), 100));
  ASSERT_OK(simulator_->Error(At("spine001", 1), 100));
  ASSERT_OK(simulator_->Error(Named("leaf005"), 20));
  for (int round = 0; round < 5; ++round) {
    EXPECT_EQ(Ask("audit"), "");
    EXPECT_EQ(Ask("refresh " + ToString(Named("leaf003"))), "");
    EXPECT_EQ(Ask("discover"), "");
    EXPECT_EQ(Ask("dump"), before);
  }

  ASSERT_OK(simulator_->Error(Named("spine002"), 100));
  EXPECT_EQ(Ask("refresh " + ToString(Named("spine002"))), "");
  EXPECT_EQ(Seen().Find(Named("spine002")), nullptr) << "it answers by no route";
  EXPECT_EQ(Count(Seen()).adapters, 18);
}

TEST_F(DiscoveryTest, FollowsTheSubnetManagers) {
  Start(FatTree2(4));
  EXPECT_EQ(Ask("managers"), "");
  const auto line = [&](std::string_view host, SubnetManager::State state, int priority) {
    return fmt::format("{} {} {}\n", ToString(fabric_.Find(At(host, 1))->guid), Raw(state),
                       priority);
  };
  using enum SubnetManager::State;
  const auto master = StartOpenSm({.config = "sm_priority 9"});
  const auto standby =
      OpenSm::Start(*simulator_, HostOf(fabric_), {.config = "sm_priority 2"}).value();
  ASSERT_OK(standby->WaitForLog("Entering STANDBY state"));
  EXPECT_EQ(Ask("discover"), "");
  EXPECT_EQ(Ask("managers"), line("node0001", kStandby, 2) + line("node0002", kMaster, 9));

  ASSERT_OK(standby->Kill());
  ASSERT_OK(master->Kill());
  const int before = master->subnet_ups();
  ASSERT_OK(master->Restart());
  ASSERT_OK(master->WaitForSubnetUp(before + 1));
  EXPECT_EQ(Ask("managers"), line("node0002", kMaster, 9));
}

TEST_F(DiscoveryTest, SaysWhyItCannotStart) {
  Start(FatTree2(4));
  EXPECT_THAT(Ask("open mlx5_9 0 16"),
              HasSubstr("no adapter 'mlx5_9': choose among ibsim0 port 1"));
  EXPECT_THAT(Ask("open ibsim0 2 16"), HasSubstr("there is no port 2"));
  ASSERT_OK(simulator_->Unlink(HostOf(fabric_)));
  EXPECT_THAT(Ask("discover"), HasSubstr("the link is down on ibsim0 port 1"));
  const Command late =
      simulator_->At(HostOf(fabric_), {Built("test-bin/mapperd-probe"), "open - 0 16"}).value();
  EXPECT_THAT(test::Run(late)->output, HasSubstr("the link is down on ibsim0 port 1"));
}

using HarnessTest = DiscoveryTest;

TEST_F(HarnessTest, TrafficIsLostExactlyWhileItsRouteIsBroken) {
  Start(FatTree2(4));
  const auto opensm = StartOpenSm({.dumps = true});
  EXPECT_THAT(opensm->RunIbdmchk().value(), HasSubstr("Scanned:56 CA to CA paths"));
  const std::vector<Lid> targets = {fabric_.Find(At("node0005", 1))->lid,
                                    fabric_.Find(At("node0008", 1))->lid};
  const auto traffic = Traffic::Start(*simulator_, HostOf(fabric_), targets).value();
  ASSERT_OK(traffic->WaitForRounds(3));
  EXPECT_EQ(TotalLost(traffic->Take().value()), 0);

  const auto cut = std::chrono::steady_clock::now();
  ASSERT_OK(simulator_->Unlink(Named("node0008")));
  ASSERT_OK(traffic->WaitForRounds(2));
  ASSERT_OK(simulator_->ReLink(Named("node0008")));
  ASSERT_OK(traffic->WaitForCleanRound());
  const std::vector<TrafficCount> counts = traffic->Take().value();
  ASSERT_EQ(counts.size(), 2);
  EXPECT_GE(counts[0].sent, 3);
  EXPECT_EQ(counts[0].lost, 0);
  EXPECT_GE(counts[1].lost, 2);
  EXPECT_LT(cut, counts[1].first_loss);
  EXPECT_LT(counts[1].first_loss, counts[1].last_loss);
  EXPECT_LT(counts[1].last_loss, std::chrono::steady_clock::now());
}

TEST_F(HarnessTest, ReportsRefusalsAndFreesThePlacesOfKilledClients) {
  Start(FatTree2(4));
  EXPECT_THAT(simulator_->ReLink(At("leaf001", 1)).ToString(), HasSubstr("no previous link"));
  EXPECT_THAT(simulator_->Unlink(Guid{1}).ToString(), HasSubstr("not found"));

  const auto client = [&] {
    return simulator_->At(HostOf(fabric_), {Built("test-bin/mapperd-probe")});
  };
  std::vector<Process> clients;
  for (int count = 1; count < 10; ++count) {
    clients.push_back(Process::StartWithConsole(client().value()).value());
    ASSERT_EQ(clients.back().Ask("open - 0 16", "probe> ").value(), "");
  }
  EXPECT_EQ(client().status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(clients[3].Stop(SIGKILL), 128 + SIGKILL);
  ExpectWhatIbnetdiscoverFinds();
}

TEST(ProcessTest, RunsCommandsAndReportsHowTheyEnd) {
  const ScratchDir scratch;
  const Finished outcome =
      test::Run({.argv = {"sh", "-c", "echo $WORD $(pwd); echo no >&2; exit 3"},
                 .environment = {{"WORD", "yes"}},
                 .directory = scratch.path()})
          .value();
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.output, fmt::format("yes {}\n", canonical(scratch.path()).string()));
  EXPECT_EQ(outcome.errors, "no\n");
  EXPECT_EQ(test::Run({.argv = {"sleep", "60"}}, Duration::zero()).status().code(),
            absl::StatusCode::kDeadlineExceeded);
  EXPECT_THAT(Process::Start({.argv = {scratch / "missing"}}).status().ToString(),
              HasSubstr("No such file"));
}

}  // namespace
}  // namespace mapperd::test
