// What agents report, serve and object to, and what an admin can do on each node.
#include "absl/strings/ascii.h"
#include "core/fabric/host_report.h"
#include "tests/cluster/cluster_test.h"
#include "tests/support/fake_verbs.h"

namespace mapperd::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

using AgentTest = ClusterTest;

const HostReport& ReportOf(const Map& map, const ClusterNode& node) {
  return *map.fabric.Find(node.adapter())->reported.host;
}

TEST_F(AgentTest, WhatItReportsReachesOtherAgentsAndItsRebootWritesNothing) {
  SKIP_WITHOUT_NAMESPACES();
  Make({.etcd_members = 0, .candidates = 1, .agents = 3, .namespaces = true});
  ClusterNode& reporter = agent(1);
  FakeVerbs verbs;
  reporter.setup().environment = verbs.Environment();
  const Map first = BringUp();
  const Port& port = first.fabric.Find(reporter.adapter())->port(PortNum{1});
  verbs.Add("mlx5_3", {{.guid = port.guid, .lid = port.lid}});
  const Map map = cluster().WaitForMap("the late adapter", [&](const Map& next) {
    return ReportOf(next, reporter).ports.at(0).device == "mlx5_3";
  });
  const HostReport& report = ReportOf(map, reporter);
  EXPECT_THAT(report.interfaces,
              ElementsAre(HostReport::Interface{"eth0", {}, {reporter.setup().host + "/16"}}));

  const Snapshot snapshot = agent(2).OpenSnapshot();
  std::uint32_t index = 0;
  mapc_host host{};
  mapc_port seen{};
  ASSERT_EQ(mapc_snapshot_find_name(snapshot.get(), "test/agent2", &index), MAPC_OK);
  ASSERT_EQ(mapc_snapshot_host(snapshot.get(), index, &host, sizeof host), MAPC_OK);
  ASSERT_EQ(mapc_snapshot_port(snapshot.get(), index, 0, &seen, sizeof seen), MAPC_OK);
  EXPECT_EQ(host.name_source, MAPC_NAME_AGENT);
  EXPECT_EQ(Guid{seen.guid}, port.guid);
  EXPECT_STREQ(seen.device, "mlx5_3");

  const std::uint64_t writes = Writes();
  reporter.Start();
  EXPECT_EQ(ExpectAllWell(whole()).epoch, map.epoch) << "a restart is no reboot";

  const ScratchDir scratch;
  Must(ReplaceFile(scratch / "boot_id", "0f0e0d0c-0b0a-4908-8706-050403020100\n"));
  std::vector<std::string>& prefix = reporter.setup().prefix;
  prefix.insert(prefix.end(), {"unshare", "--mount", "sh", "-c",
                               R"(mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@")",
                               scratch / "boot_id"});
  reporter.Start();
  cluster().WaitForMap("a new incarnation", [&](const Map& next) {
    return ReportOf(next, reporter).incarnation != report.incarnation;
  });
  ExpectAllWell(whole());
  EXPECT_EQ(Writes(), writes);
}

TEST_F(AgentTest, ItServesItsLastMapWithNoCoordinatorAndOddOnesJoin) {
  Make(WithSqlite(4));
  ClusterNode& diskless = agent(1);
  diskless.setup().state_dir = "/proc/mapperd";  // Not even root can make it.
  const std::string library(absl::StripAsciiWhitespace(
      Must(OutputOf({.argv = {"faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"}}))));
  for (const auto& [index, offset] : {std::pair(2, "-50y"), std::pair(3, "+90y")}) {
    agent(index).setup().environment = {
        {"LD_PRELOAD", library}, {"FAKETIME", offset}, {"FAKETIME_DONT_FAKE_MONOTONIC", "1"}};
  }
  BringUp();
  Administer(head(), {"drain", "link", "leaf002:6"});
  const Map last = ExpectAllWell(whole());
  WaitForNote(diskless, "not kept for after a reboot");

  head().Kill();
  const auto expect_last_at_once = [&] {
    agent(0).Start();
    const auto any = [](const SiteStatus&) { return true; };
    EXPECT_EQ(cluster().WaitForStatus(agent(0), "its first answer", any).epoch, last.epoch);
    EXPECT_EQ(agent(0).ServedEpoch(), last.epoch);
    EXPECT_EQ(Must(agent(0).Reader().GetMap()), last);
  };
  EXPECT_EQ(agent(0).Terminate(), 0);
  agent(0).LoseRunDir();
  expect_last_at_once();
  agent(0).Kill();
  EXPECT_EQ(agent(0).ServedEpoch(), last.epoch);
  expect_last_at_once();
  EXPECT_THAT(agent(0).Mapctl({"hosts"}).output, HasSubstr("agent2"));
  EXPECT_THAT(agent(0).Mapctl({"history"}).errors, HasSubstr("coordinator"));
  WaitForProblem(agent(0), "no coordinator");
  EXPECT_THAT(
      agent(0).Mapctl({"status", "--json"}).output,
      testing::AllOf(HasSubstr(R"("kind":"no-coordinator")"), HasSubstr(R"("type":"address")")));

  diskless.Kill();
  diskless.LoseRunDir();
  diskless.Start();
  head().Start();
  EXPECT_EQ(ExpectAllWell(whole()), last);
  ExpectOnlyCommittedMaps();
}

TEST_F(AgentTest, AnObjectionCausesAProbeAndCannotBlockForEver) {
  Make(WithSqlite(3));
  ClusterNode& objector = agent(1);
  FakeVerbs verbs;
  objector.setup().environment = verbs.Environment();
  const Map first = cluster().BringUp();
  const Port& port = first.fabric.Find(objector.adapter())->port(PortNum{1});

  // The agent reports a wrong LID for its port, and keeps doing so.
  verbs.Add("mlx5_0", {{.guid = port.guid, .lid = Lid{60}}});
  cluster().WaitForMap("its report", [&](const Map& map) {
    return ReportOf(map, objector).ports.at(0).device == "mlx5_0";
  });
  for (const char* verb : {"drain", "undrain"}) {
    const Map map = Administer(head(), {verb, "link", "leaf002:6"});
    EXPECT_THAT(RecordOf(head(), map.epoch).objections,
                ElementsAre(ContainsRegex("agent2: port .* has LID 60")));
    EXPECT_EQ(map.fabric.FindEndPort(port.guid)->lid, port.lid);
  }
  EXPECT_THAT(Mapctl(agent(0), {"history"}), HasSubstr("has LID 60"));
  EXPECT_THAT(agent(0).Mapctl({"nodes"}).output, HasSubstr("has LID 60"));

  // Now the agent's LID is the true one. No trap reports a new LID, and no OpenSM runs to set it
  // back.
  cluster().opensm().process().Signal(SIGSTOP);
  Must(sim().Baselid({objector.adapter(), PortNum{1}}, Lid{60}));
  Mapctl(head(), {"freeze"});
  const Map frozen = Must(head().Reader().GetMap(head().Status()->committed));
  EXPECT_TRUE(frozen.policy.frozen);
  EXPECT_EQ(frozen.fabric.FindEndPort(port.guid)->lid, Lid{60});
}

TEST_F(AgentTest, MapctlWorksOnEveryNode) {
  Make({.etcd_members = 1, .candidates = 2, .agents = 3});
  BringUp();
  ClusterNode& follower = cluster().candidate(1);
  EXPECT_THAT(Mapctl(follower, {"drain", "link", "leaf002:6", "--wait"}), HasSubstr("Installed"));
  const Map map = ExpectAllWell(whole());
  EXPECT_EQ(map.policy.drained_links.size(), 1U);

  for (const ClusterNode* node : {&agent(0), &follower}) {
    SCOPED_TRACE(node->name());
    EXPECT_THAT(Mapctl(*node, {"status"}), HasSubstr("head1"));
    EXPECT_THAT(Mapctl(*node, {"history"}), HasSubstr("drain link leaf002 port 6"));
    EXPECT_THAT(Mapctl(*node, {"hosts", "agent3"}), HasSubstr("leaf001"));
    Mapctl(*node, {"verify"});
    Mapctl(*node, {"route", "agent1", "head2"});
    const std::string nodes = Mapctl(*node, {"nodes"});
    for (const char* line :
         {"head1 +current +coordinator", "head2 +current +candidate", "agent3 +current +agent"}) {
      EXPECT_THAT(nodes, ContainsRegex(line));
    }
  }
  EXPECT_EQ(agent(0).Status()->probes_sent, 0U);

  agent(2).Stop();
  const Map later = Administer(follower, {"undrain", "link", "leaf002:6"});
  EXPECT_THAT(RecordOf(agent(0), later.epoch).silent, ElementsAre("agent3"));
  const std::vector<NodeStatus> nodes = Must(agent(0).Reader().GetNodes());
  EXPECT_EQ(std::ranges::find(nodes, "agent3", &NodeStatus::name)->lag,
            Raw(later.epoch) - Raw(map.epoch));
  agent(2).Continue();
  ExpectAllWell(whole());
}

}  // namespace
}  // namespace mapperd::test
