// What only the coordinator's node does: it prints and signs maps, and keeps its verdict fresh.
#pragma once

#include "mapperd/agreement/relay.h"
#include "mapperd/cluster/archive.h"
#include "mapperd/host/board.h"
#include "mapperd/trust/credential.h"

namespace mapperd {

// For the node's thread. There is one for each stretch of leading.
class Chair {
 public:
  // `keyring` is null for a daemon that is alone.
  Chair(Relay& relay, Archive& archive, Board& board, const Keyring* keyring)
      : relay_(relay), archive_(archive), board_(board), keyring_(keyring) {}

  // Returns the proposal's tag, or zero if the map cannot be printed.
  Tag Propose(const std::shared_ptr<const Map>& map, const Map* previous);
  bool Announce(const std::shared_ptr<const Map>& map, const EpochRecord& record, bool installed);

  void NoteNewProblems();  // The nodes hear of them soon, but not of each in turn.
  void Tick(Instant now);
  Instant NextTick() const { return repeat_at_; }

 private:
  absl::StatusOr<Digest> Offer(const std::shared_ptr<const Map>& map, const Map* previous);
  std::vector<std::string> ProblemsToTell() const;
  void Repeat();

  Relay& relay_;
  Archive& archive_;
  Board& board_;
  const Keyring* const keyring_;
  std::optional<Verdict> verdict_;
  Instant repeat_at_ = tree::kNoTime;
};

}  // namespace mapperd
