#include "tests/cluster/cluster_test.h"

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/tree/messages.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "tools/sim/faults.h"

namespace mapperd::test {

ClusterOptions ClusterTest::FullSize() {
  return {.opensms = 2, .agents = 3 * tree::kFanOut + 3, .namespaces = true};
}

ClusterOptions ClusterTest::WithSqlite(int agents) {
  return {.etcd_members = 0, .candidates = 1, .agents = agents};
}

Cluster& ClusterTest::Make(ClusterOptions options) {
  cluster_.emplace(FatTree2(8), std::move(options));
  std::vector<ClusterNode*> nodes;
  for (ClusterNode& node : cluster_->nodes()) nodes.push_back(&node);
  Watch(nodes);
  return *cluster_;
}

Map ClusterTest::BringUp() {
  Map map = cluster_->BringUp();
  WaitForLead(head());
  StartJobs(map);
  return map;
}

void ClusterTest::StartJobs(const Map& map) {
  jobs_.emplace(sim(), map, std::vector{Named("node0001"), Named("node0018")},
                TrafficOptions{.probes_per_second = 500});
}

Guid ClusterTest::Named(std::string_view name) { return NodeCalled(whole(), name).guid; }

PortId ClusterTest::Cable(int leaf, int port) {
  return {Named(fmt::format("leaf{:03}", leaf)), static_cast<PortNum>(port)};
}

std::string ClusterTest::NameOf(PortId cable) {
  return fmt::format("{}:{}", whole().Find(cable.node)->description, Raw(cable.port));
}

std::string ClusterTest::Mapctl(const ClusterNode& node,
                                const std::vector<std::string>& arguments) {
  const Finished outcome = node.Mapctl(arguments);
  EXPECT_EQ(outcome.status, 0) << node.name() << ": " << outcome.output << outcome.errors;
  return outcome.output;
}

Map ClusterTest::Administer(const ClusterNode& node, const std::vector<std::string>& arguments) {
  const Policy before = Must(node.Reader().GetMap()).policy;
  Must(OutputOf(MapctlAt(node.run_dir(), arguments)));
  return cluster_->WaitForMap(arguments[0], [&](const Map& map) { return map.policy != before; });
}

EpochRecord ClusterTest::RecordOf(const ClusterNode& node, Epoch epoch) {
  for (const EpochRecord& record : Must(node.Reader().GetHistory(0))) {
    if (record.epoch == epoch) return record;
  }
  throw std::runtime_error(fmt::format("the history lacks epoch {}", Raw(epoch)));
}

SiteStatus ClusterTest::WaitForProblem(ClusterNode& node, const std::string& text) {
  return cluster_->WaitForStatus(node, text, [&](const SiteStatus& status) {
    return status.problems.find(text) != std::string::npos;
  });
}

SiteStatus ClusterTest::WaitForNote(ClusterNode& node, const std::string& text) {
  return cluster_->WaitForStatus(node, text, [&](const SiteStatus& status) {
    return status.notes.find(text) != std::string::npos;
  });
}

void ClusterTest::WaitForLead(ClusterNode& node) {
  cluster_->WaitFor(node.name() + " to lead",
                    [&] { return &cluster_->WaitForCoordinator() == &node; });
}

void ClusterTest::ExpectProvisionalRepair(const Map& before, PortId cable) {
  const std::uint64_t writes = Writes();
  const Epoch epoch = head().ServedEpoch();
  const Fabric faulty = WithoutLinks(before.fabric, std::array{cable});
  Must(sim().Unlink(cable));
  EXPECT_TRUE(WaitForProblem(head(), "provisional routes").provisional);
  cluster_->WaitFor("the repair", [&] {
    const Routes held = RoutesFromTables(faulty, Must(sim().ReadTables(head().adapter())));
    return Verify(faulty, held).Safe();
  });
  EXPECT_GT(Writes(), writes);
  EXPECT_EQ(jobs_->Take(before, faulty).lost_unharmed, 0U);
  EXPECT_EQ(jobs_->Take().lost, 0U);
  cluster_->WaitForStatus(head(), "its epoch to count as not installed",
                          [](const SiteStatus& status) { return !status.installed; });
  const Finished status = head().Mapctl({"status"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.output, HasSubstr("provisional"));
  EXPECT_THAT(head().Mapctl({"status", "--json"}).output, HasSubstr(R"("provisional-routes")"));
  EXPECT_EQ(head().ServedEpoch(), epoch);
}

Map ClusterTest::ExpectAdoption(const Fabric& fabric, std::uint64_t writes) {
  Map map = ExpectAllWell(fabric);
  EXPECT_EQ(Writes(), writes);
  EXPECT_THAT(Mapctl(agent(0), {"history"}), HasSubstr("provisional routes adopted"));
  return map;
}

Map ClusterTest::ExpectAllWell(const Fabric& fabric) {
  Map map;
  cluster_->WaitFor("one map everywhere and in the switches, and no problem", [&] {
    map = cluster_->Converge(fabric);
    return std::ranges::all_of(cluster_->nodes(),
                               [&](const ClusterNode& node) {
                                 if (!node.is_running()) return true;
                                 const std::optional<SiteStatus> status = node.Status();
                                 return status && status->installed && status->problems.empty() &&
                                        node.Reader().GetMap().value_or(Map()) == map;
                               }) &&
           cluster_->EntriesDifferingFrom(map) == 0;
  });
  EXPECT_TRUE(Verify(map.fabric, map.routing.routes).Safe());
  const Jobs::Tally tally = jobs_->Take();
  EXPECT_GT(tally.sent, 0U);
  EXPECT_EQ(tally.lost, 0U);
  return map;
}

void ClusterTest::ExpectOnlyCommittedMaps() {
  checker_->ExpectAllIn(Must(cluster_->WaitForCoordinator().Reader().GetHistory(0)));
}

void ClusterTest::TearDown() {
  if (!HasFailure() || !cluster_) return;
  for (const ClusterNode& node : cluster_->nodes()) {
    if (node.name().starts_with("head") || node.name() == "agent1") {
      std::cout << "=== " << node.name() << "\n" << node.Log();
    }
  }
}

}  // namespace mapperd::test
