// What the tests of a whole cluster share.
#pragma once

#include "core/fabric/pruning.h"
#include "gmock/gmock.h"
#include "tests/cluster/witness.h"
#include "tools/sim/cluster.h"
#include "tools/sim/jobs.h"

namespace mapperd::test {

using testing::HasSubstr;
using testing::Not;

// The fabric is ft2-32: leaf001 to leaf008 have hosts on ports 1 to 4 and spines on 5 to 8. Each
// switch's table is one block. A Witness watches every node throughout.
class ClusterTest : public testing::Test {
 protected:
  // Three etcd members, three candidates, two OpenSMs and a tree of two levels, in namespaces.
  static ClusterOptions FullSize();
  // One candidate with SQLite, on loopback.
  static ClusterOptions WithSqlite(int agents);

  Cluster& Make(ClusterOptions options);
  Map BringUp();  // With traffic.
  void StartJobs(const Map& map);
  void Watch(const std::vector<ClusterNode*>& nodes) { witness_.emplace(nodes); }

  Cluster& cluster() { return *cluster_; }
  Simulator& sim() { return cluster_->simulator(); }
  ClusterNode& head() { return cluster_->candidate(0); }  // Beside the first master OpenSM.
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
  // Changes something through `node`, and waits until all that are awake serve the result.
  Map Administer(const ClusterNode& node, const std::vector<std::string>& arguments);
  static EpochRecord RecordOf(const ClusterNode& node, Epoch epoch);

  SiteStatus WaitForProblem(ClusterNode& node, const std::string& text);
  SiteStatus WaitForNote(ClusterNode& node, const std::string& text);
  void WaitForLead(ClusterNode& node);

  // Cuts `cable` while no commit can be had, and expects the head to repair alone and say so.
  void ExpectProvisionalRepair(const Map& before, PortId cable);
  // Expects the next commit to take the switches' tables as they are.
  Map ExpectAdoption(const Fabric& fabric, std::uint64_t writes);
  // Waits until all have converged, and expects one safe map everywhere and in the switches, no
  // problem on any node, and no probe lost since the last count.
  Map ExpectAllWell(const Fabric& fabric);
  void ExpectOnlyCommittedMaps();

  void TearDown() override;

 private:
  std::optional<Cluster> cluster_;
  std::optional<Witness> witness_;
  std::optional<Jobs> jobs_;
};

}  // namespace mapperd::test
