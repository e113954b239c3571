// The fixture for tests that run a whole cluster of real daemons on a simulated fabric.
#pragma once

#include "core/fabric/pruning.h"
#include "gmock/gmock.h"
#include "tests/cluster/served_map_checker.h"
#include "tools/sim/cluster.h"
#include "tools/sim/jobs.h"

namespace mapperd::test {

using testing::HasSubstr;
using testing::Not;

// The fabric is ft2-32: leaf001 to leaf008 have hosts on ports 1 to 4 and spines on 5 to 8. Each
// switch's table is one block. A ServedMapChecker watches every node throughout.
class ClusterTest : public testing::Test {
 protected:
  // Three etcd members, three candidates, two OpenSMs and a tree of two levels, in namespaces.
  static ClusterOptions FullSize();
  // One candidate with SQLite, on loopback.
  static ClusterOptions WithSqlite(int agents);

  Cluster& Make(ClusterOptions options);
  Map BringUp();  // Also starts traffic between two hosts.
  void StartJobs(const Map& map);
  void Watch(const std::vector<ClusterNode*>& nodes) { checker_.emplace(nodes); }

  Cluster& cluster() { return *cluster_; }
  Simulator& sim() { return cluster_->simulator(); }
  ClusterNode& head() { return cluster_->candidate(0); }  // On the first master OpenSM's node.
  ClusterNode& agent(std::size_t index) { return cluster_->agent(index); }
  Jobs& jobs() { return *jobs_; }
  const Fabric& whole() { return cluster_->fabric(); }
  Guid Named(std::string_view name);
  PortId Cable(int leaf, int port);
  std::string NameOf(PortId cable);  // For mapctl.
  Fabric Without(PortId cable) { return WithoutLinks(whole(), std::array{cable}); }
  std::uint64_t Writes() { return cluster_->opensm_tap().table_writes; }

  // Runs mapctl, expects it to succeed, and returns what it printed.
  static std::string Mapctl(const ClusterNode& node, const std::vector<std::string>& arguments);
  // Runs a mapctl change on `node`, and waits until every running node serves the result.
  Map Administer(const ClusterNode& node, const std::vector<std::string>& arguments);
  static EpochRecord RecordOf(const ClusterNode& node, Epoch epoch);

  SiteStatus WaitForProblem(ClusterNode& node, const std::string& text);
  SiteStatus WaitForNote(ClusterNode& node, const std::string& text);
  void WaitForLead(ClusterNode& node);

  // Cuts `cable` while nothing can be committed. Expects head() to repair the routes provisionally,
  // and to show that as a problem.
  void ExpectProvisionalRepair(const Map& before, PortId cable);
  // Expects the next commit to take the switches' tables as they are.
  Map ExpectAdoption(const Fabric& fabric, std::uint64_t writes);
  // Waits until the nodes have converged. Expects the same safe map on every node and in the
  // switches, no problem on any node, and no packet lost since the last count.
  Map ExpectAllWell(const Fabric& fabric);
  void ExpectOnlyCommittedMaps();

  void TearDown() override;

 private:
  std::optional<Cluster> cluster_;
  std::optional<ServedMapChecker> checker_;
  std::optional<Jobs> jobs_;
};

}  // namespace mapperd::test
