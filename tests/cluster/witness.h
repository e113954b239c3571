// Watches the nodes' map files through libmapclient, as a job on each would.
#pragma once

#include <mutex>
#include <thread>

#include "tools/sim/cluster_node.h"

namespace mapperd::test {

// Fails the test when a node's epoch goes back, or two maps have one epoch.
class Witness {
 public:
  explicit Witness(const std::vector<ClusterNode*>& nodes);

  // Fails the test if a node has served a map that is not in `history`.
  void ExpectAllIn(const std::vector<EpochRecord>& history) const;

 private:
  struct Post {
    std::string name;
    std::shared_ptr<mapc_watch> watch;
    std::uint64_t epoch = 0;
  };
  struct Seen {
    std::int64_t changed_at_ms = 0;
    std::string content;
  };

  void Run(const std::stop_token& stop);
  void Look(Post& post);

  std::vector<Post> posts_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Seen> seen_;  // By epoch.
  std::jthread thread_;
};

}  // namespace mapperd::test
