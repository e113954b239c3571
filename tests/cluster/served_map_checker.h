// Watches the maps that the nodes serve, through libmapclient, as a job on each node would.
#pragma once

#include <thread>

#include "common/base/mutex.h"
#include "tools/sim/cluster_node.h"

namespace mapperd::test {

// Fails the test when a node's epoch goes back, or when two different maps have the same epoch.
class ServedMapChecker {
 public:
  explicit ServedMapChecker(const std::vector<ClusterNode*>& nodes);

  // Fails the test if a node has served a map that is not in `history`.
  void ExpectAllIn(const std::vector<EpochRecord>& history) const;

 private:
  struct WatchedNode {
    std::string name;
    std::shared_ptr<mapc_watch> watch;
    std::uint64_t epoch = 0;
  };
  struct Seen {
    std::int64_t changed_at_ms = 0;
    std::string content;
  };

  void Run(const std::stop_token& stop);
  void CheckNextMap(WatchedNode& watched);

  std::vector<WatchedNode> nodes_;
  mutable Mutex mutex_;
  std::map<std::uint64_t, Seen> seen_ ABSL_GUARDED_BY(mutex_);  // By epoch.
  std::jthread thread_;
};

}  // namespace mapperd::test
