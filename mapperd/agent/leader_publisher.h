// Publishes the coordinator's maps into the agent tree. It compiles each map into a file set, signs
// the proposal and the commit notice, and repeats the notice as the tree's heartbeat.
#pragma once

#include <map>

#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "common/trust/credential.h"
#include "core/tree/tree_node.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Chooses which of the coordinator's problems the other nodes are told: the few most severe, most
// severe first, each with its first few subjects.
std::vector<Problem> ProblemsForNotice(std::vector<Problem> problems);

// Exists only while this node leads. Only the agent's thread may call it.
class LeaderPublisher {
 public:
  // `keyring` is null for a standalone daemon.
  LeaderPublisher(TreeNode& tree_node, const MapFileStore& store, StatusRegistry& registry,
                  const Keyring* keyring)
      : tree_node_(tree_node), store_(store), registry_(registry), keyring_(keyring) {}

  // Sends `map` to the nodes as a proposal, unless it was already sent. `previous` may be null.
  // Returns the digest of the file set. If the map cannot be compiled, posts a problem and returns
  // nothing.
  std::optional<Digest> Propose(const std::shared_ptr<const Map>& map, const Map* previous);
  // Makes a committed map the active one. Returns false if this node already has a later epoch.
  bool Announce(const std::shared_ptr<const Map>& map, const EpochRecord& record, bool installed);

  // Returns a patch with no base, if the file set is one of those compiled here recently.
  std::optional<Patch> FullPatch(ShortDigest file_set) const;

  // Schedules a notice with the changed problems. Changes in quick succession share one notice.
  void NoteNewProblems();
  void Tick(Instant now);
  Instant NextTick() const { return repeat_at_; }

 private:
  struct Compiled {
    std::shared_ptr<const Map> map;
    std::shared_ptr<const MapImage> image;
  };

  // Compiles `map` as a patch. The base is `previous` if that was compiled here, and otherwise a
  // file set that the nodes already have. The patch's bytes are null if `map` was compiled before.
  absl::StatusOr<Patch> Compile(const std::shared_ptr<const Map>& map, const Map* previous);
  // Brings notice_ up to date with the daemon's status, signs it, and sends it.
  void SendNotice();

  TreeNode& tree_node_;
  const MapFileStore& store_;
  StatusRegistry& registry_;
  const Keyring* const keyring_;
  std::map<Epoch, Compiled> compiled_;  // From the last announced epoch on.
  std::optional<CommitNotice> notice_;
  Instant repeat_at_ = tree::kNoTime;
};

}  // namespace mapperd
