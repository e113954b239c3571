// A whole simulated cluster. Equal seeds give equal runs.
#pragma once

#include <deque>

#include "tests/unit/simulation/daemon.h"

namespace mapperd::test {

class Cluster {
 public:
  struct MapFileSet {
    Digest digest{};
    MapPtr map;
    absl::flat_hash_set<MemberId> staged_by;  // At any time.
  };
  struct Count {
    Round::Result result{};
    Duration took{};
  };

  // The candidates have the lowest indexes, and the master SM is on node 0. No daemon runs yet.
  Cluster(std::uint64_t seed, int candidates, int agents, Plant plant = Plant::kNone);

  int size() const { return daemons_.size(); }
  int candidates() const { return candidates_; }
  int etcd_host() const { return size(); }
  Daemon& daemon(int index) { return daemons_[index]; }
  Daemon* leader();  // A live daemon that believes that it leads, or null.
  Epoch epoch() const { return etcd.latest().map->epoch; }
  int Depth(int index);  // 0 for a candidate, and -1 for an agent with no parent.

  MapFileSet& file_set(ShortDigest tag) { return file_sets_.at(tag); }
  Digest AddFileSet(MapPtr map);

  // A simulated map holds the version of each node's report. Its field `cluster` names that list.
  const std::vector<int>& ReportsIn(const Map& map) const;
  std::string AddReports(std::vector<int> versions);  // Returns a new name for the list.

  void Boot(int first, int end, Duration over);
  void ToggleCable(int cable);
  void MoveMaster(int master_node);
  void RequestDrain(int cable);

  // Says what has yet to converge, if anything. A node counts as dead if it is paused or speaks
  // another protocol.
  std::string Unsettled();
  // Runs until the cluster has converged, and returns how long that took. Exceeding `limit` is a
  // violation.
  Duration Settle(Duration limit, Duration step = 250ms);

  Stage stage;
  Network network;
  Etcd etcd;
  Switches switches;
  std::vector<Count> rounds;

 private:
  bool IsLive(Daemon& daemon);
  void WakeCandidates();

  const int candidates_;
  std::deque<Daemon> daemons_;
  std::map<ShortDigest, MapFileSet> file_sets_;
  std::map<std::string, std::vector<int>> report_versions_;
};

}  // namespace mapperd::test
