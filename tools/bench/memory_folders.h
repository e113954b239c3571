#pragma once

#include <unistd.h>

#include "tools/sim/cluster.h"

namespace mapperd::test {

// Puts each node's run_dir on a tmpfs, as /run is, while etcd and the state folders keep the disk.
class MemoryFolders {
 public:
  MemoryFolders() = default;
  MemoryFolders(const MemoryFolders&) = delete;
  ~MemoryFolders() { std::filesystem::remove_all(path_); }

  void Serve(Cluster& cluster) const {
    for (const ClusterNode& node : cluster.nodes()) {
      std::filesystem::create_directories(path_ / node.name());
      std::filesystem::create_directory_symlink(path_ / node.name(), node.run_dir());
    }
  }

 private:
  const std::filesystem::path path_ = "/dev/shm/mapperd-bench-" + std::to_string(getpid());
};

}  // namespace mapperd::test
