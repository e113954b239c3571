// Posts on the board how a node stands in the cluster.
#pragma once

#include <map>

#include "common/trust/credential.h"
#include "core/tree/tree_node.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// For the node's thread.
class TreeStatus {
 public:
  TreeStatus(StatusRegistry& registry, std::string host_name)
      : registry_(registry), host_name_(std::move(host_name)) {}

  void ShowTree(const TreeNode& relay, Instant now);  // Cheap if nothing has changed.
  Instant NextShow(Instant now) const;
  void ShowLag(const TreeNode& relay, Instant now);
  void ShowVerdict(const CommitNotice& verdict, bool is_installed);  // Another node's.
  // Also takes up a replaced credential. `now` is empty if no clock can be believed.
  void ShowCredential(Keyring& keyring, std::optional<Time> now);

 private:
  StatusRegistry& registry_;
  const std::string host_name_;
  Instant unled_since_ = tree::kNoTime;
  std::map<std::string, std::string> troubles_;  // The latest with each of a few addresses.
};

}  // namespace mapperd
