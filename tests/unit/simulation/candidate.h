// A model of the coordinator's shell, around the real CommitState, Round and Debouncer.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "core/commit/commit_state.h"
#include "core/commit/debouncer.h"
#include "core/tree/round.h"
#include "tests/unit/simulation/switches.h"

namespace mapperd::test {

class Cluster;
class Daemon;

class Candidate : public std::enable_shared_from_this<Candidate> {
 public:
  Candidate(Cluster& cluster, Daemon& daemon) : cluster_(cluster), daemon_(daemon) {}

  // Does one thing that is due, if there is any. Like the real one, it waits for a commit.
  bool Step();
  Instant NextStep() const;

  // An admin's request: drains or frees the cable, and sends routes home.
  void Wish(int cable) { wish_ = cable; }
  bool HasPrint(ShortDigest edition) const { return prints_.contains(edition); }
  const CommitState& custody() const { return custody_; }
  bool is_idle() const { return custody_.is_leading() && !change_ && !wish_; }

 private:
  struct Change {
    Entry entry;
    ProposeMessage offer;
    bool is_repair = false;
    bool is_wished = false;
    std::optional<Round> round;  // Nothing once the commit is under way.
    Instant started_at;
    absl::flat_hash_set<MemberId> asked;
    std::optional<absl::Status> outcome;
  };

  Instant now() const;
  bool is_committing() const { return change_ && !change_->round; }
  bool SeesFault() const;
  bool FollowMaster();
  bool FollowLease();
  bool Load();
  bool FollowVerdicts();
  bool HearMembers();
  bool Begin();
  void Propose(bool has_probed);
  bool Judge();
  bool Finish();
  bool RepairAlone();
  bool Heartbeat();
  Map Repaired(const Policy& policy) const;
  void Install(MapPtr map);
  Digest Print(MapPtr map);
  void Announce(Epoch epoch, const Digest& digest);

  Cluster& cluster_;
  Daemon& daemon_;
  CommitState custody_;
  Debouncer debouncer_;
  std::optional<Change> change_;
  std::optional<int> wish_;

  int master_run_ = -1;
  int term_ = 0;
  int leader_ = -1;
  bool is_loaded_ = false;   // It has read the store's latest, and no commit was aborted since.
  bool has_failed_ = false;  // The last commit.
  Instant retry_at_;
  Instant alone_again_at_;
  Instant beat_at_ = tree::kNoTime;
  std::optional<std::uint64_t> members_version_;
  std::vector<int> intros_;
  Digest digest_{};  // Of the committed map.
  absl::flat_hash_set<ShortDigest> prints_;
};

}  // namespace mapperd::test
