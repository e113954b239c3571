// What only the coordinator's node does: it prints and signs maps, and keeps its verdict fresh.
#pragma once

#include "common/trust/credential.h"
#include "core/tree/tree_node.h"
#include "mapperd/agent/map_file_archive.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Chooses which of the coordinator's problems the other nodes are told: the few most severe, most
// severe first, each with its first few subjects.
std::vector<Problem> ProblemsForNotice(std::vector<Problem> problems);

// For the node's thread. There is one for each stretch of leading.
class LeaderPublisher {
 public:
  // `keyring` is null for a daemon that is alone.
  LeaderPublisher(TreeNode& relay, MapFileArchive& archive, StatusRegistry& registry,
                  const Keyring* keyring)
      : tree_node_(relay), archive_(archive), registry_(registry), keyring_(keyring) {}

  // Returns the proposal's tag, or zero if the map cannot be printed.
  ShortDigest Propose(const std::shared_ptr<const Map>& map, const Map* previous);
  bool Announce(const std::shared_ptr<const Map>& map, const EpochRecord& record, bool installed);

  void NoteNewProblems();  // The nodes hear of them soon, but not of each in turn.
  void Tick(Instant now);
  Instant NextTick() const { return repeat_at_; }

 private:
  absl::StatusOr<Digest> ProposeMessage(const std::shared_ptr<const Map>& map, const Map* previous);
  void Repeat();

  TreeNode& tree_node_;
  MapFileArchive& archive_;
  StatusRegistry& registry_;
  const Keyring* const keyring_;
  std::optional<CommitNotice> verdict_;
  Instant repeat_at_ = tree::kNoTime;
};

}  // namespace mapperd
