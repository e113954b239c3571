// Posts this node's state in the cluster to the StatusRegistry: its place in the agent tree, what
// the coordinator last announced, and its credential.
#pragma once

#include <map>

#include "common/trust/credential.h"
#include "core/tree/tree_node.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Only the agent's thread may call it.
class TreeStatus {
 public:
  TreeStatus(StatusRegistry& registry, std::string host_name)
      : registry_(registry), host_name_(std::move(host_name)) {}

  // Cheap if nothing has changed. Call it after every change to `node`, and at NextShow().
  void ShowTree(const TreeNode& node, Instant now);
  Instant NextShow(Instant now) const;
  // Counts the nodes below this one that have an older epoch. Costs a pass over the subtree.
  void ShowLag(const TreeNode& node, Instant now);
  // For a notice from another node.
  void ShowCommitNotice(const CommitNotice& notice, bool is_installed);
  // Also reloads the credential if its file was replaced. `now` is empty if this node has no clock
  // that it can trust.
  void ShowCredential(Keyring& keyring, std::optional<Time> now);

 private:
  Problem NoCoordinator() const;

  StatusRegistry& registry_;
  const std::string host_name_;
  // When the lack of a coordinator becomes a problem. Not set while there is a coordinator.
  Instant problem_at_ = tree::kNoTime;
  std::map<std::string, std::string> errors_;  // The latest error for each of a few addresses.
};

}  // namespace mapperd
