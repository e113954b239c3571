// The simulated shell around the real CommitMachine. It turns what happens in the cluster into
// events, and runs the machine's effects against the simulated store, switches and agent tree. It
// makes none of the protocol's decisions.
#pragma once

#include <deque>

#include "absl/container/flat_hash_set.h"
#include "core/commit/commit_machine.h"
#include "tests/unit/simulation/switches.h"

namespace mapperd::test {

class Cluster;
class Daemon;

class Candidate : public std::enable_shared_from_this<Candidate> {
 public:
  Candidate(Cluster& cluster, Daemon& daemon) : cluster_(cluster), daemon_(daemon) {}

  // Does one thing that is due, and returns false if nothing is.
  bool Step();
  Instant NextStep() const;

  // An admin's request: drains or undrains the cable, and sends routes home.
  void RequestDrain(int cable) { requested_drain_ = cable; }
  bool HasCompiled(ShortDigest file_set) const { return compiled_.contains(file_set); }
  const commit::CommitMachine& machine() const { return machine_; }
  bool is_idle() const { return machine_.state() == commit::State::kIdle && !requested_drain_; }

 private:
  struct OpenRound {
    commit::RunRound request;
    Digest digest{};
    Round round;
    Instant started_at;
    bool is_repair = false;
    absl::flat_hash_set<MemberId> asked;
  };

  Instant now() const;
  void Handle(commit::Event event);

  // Each of these delivers an event or does a piece of work, and returns false if none is due.
  bool FollowMaster();
  bool FollowLease();
  bool FollowNotices();
  bool FollowFabric();
  bool HearMembers();
  bool JudgeRound();
  bool TakeAnswerOrTick();
  bool DraftForCommit();
  bool DraftProvisional();
  bool ProposeDrain();
  bool SendHeartbeat();

  bool HasLeaseChanged() const;
  Instant DraftDue() const;
  const Map& RoutesToRepair(const MapPtr& base) const;
  std::shared_ptr<Map> Repaired(const Map& base, const Policy& policy) const;

  void Run(const commit::LoadLatest& effect);
  void Run(const commit::WriteMap& effect);
  void Run(const commit::ReadHistory& effect);
  void Run(const commit::RunRound& effect);
  void Run(const commit::Install& effect);
  void Run(const commit::Publish& effect) { Announce(effect.map); }
  void Run(const commit::ChangeEnded& effect);
  void Run(const auto&) {}  // The simulation has no status, log or standby SM.

  Etcd::Done AnswerWith(commit::CallId call, std::function<commit::Event()> success);
  Digest Compile(const MapPtr& map);
  void Announce(const MapPtr& map);

  Cluster& cluster_;
  Daemon& daemon_;
  Verifier verifier_;
  commit::CommitMachine machine_{verifier_, /*is_store_shared=*/true};
  std::deque<commit::Event> answers_;  // From the store.
  std::optional<OpenRound> round_;
  bool had_majority_ = false;  // In the last round.
  std::optional<int> requested_drain_;
  int proposed_drain_ = 0;

  // What the machine has been told.
  int master_run_ = -1;
  Etcd::View lease_;
  const Fabric* seen_ = nullptr;
  Epoch seen_epoch_{};
  std::uint64_t snapshot_ = 0;
  MapPtr snapshot_map_;  // The map whose routes that snapshot found. Null if the LFTs were blank.

  std::optional<std::uint64_t> members_version_;
  std::vector<int> report_versions_;  // The latest that each node has sent.
  std::size_t new_reports_ = 0;

  absl::flat_hash_set<ShortDigest> compiled_;
  std::map<MapPtr, Digest> digests_;
  MapPtr announced_;
  Instant heartbeat_at_ = tree::kNoTime;
};

}  // namespace mapperd::test
