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
    absl::flat_hash_set<MemberId> staged_by;  // Ever.
  };
  struct Count {
    Round::Result result{};
    Duration took{};
  };

  // The candidates come first, and the master is beside the first of them. Nothing runs yet.
  Cluster(std::uint64_t seed, int candidates, int agents, Plant plant = Plant::kNone);

  int size() const { return daemons_.size(); }
  int candidates() const { return candidates_; }
  int etcd_host() const { return size(); }
  Daemon& daemon(int index) { return daemons_[index]; }
  Daemon* leader();  // One that thinks so, and is not paused. Or null.
  Epoch epoch() const { return etcd.latest().map->epoch; }
  int Depth(int index);  // Links below a candidate, or -1 if it has no parent.

  MapFileSet& edition(ShortDigest tag) { return editions_.at(tag); }
  Digest AddEdition(MapPtr map);

  // A simulated map holds the version of each node's report. Its field `cluster` names that list.
  const std::vector<int>& ReportsIn(const Map& map) const;
  std::string AddReports(std::vector<int> versions);  // Returns a new name for the list.

  void Boot(int first, int end, Duration over);
  void ToggleCable(int cable);
  void MoveMaster(int beside);
  void Wish(int cable);

  // What has yet to converge, or nothing. Paused nodes and those of another protocol count as dead.
  std::string Unsettled();
  // Runs until all has converged, and returns how long that took. Past `limit` it is a violation.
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
  std::map<ShortDigest, MapFileSet> editions_;
  std::map<std::string, std::vector<int>> report_versions_;
};

}  // namespace mapperd::test
