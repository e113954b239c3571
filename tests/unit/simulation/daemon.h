// One simulated node: a real TreeNode, whose TreeIo is the simulated network and a disk of fake
// map file sets.
#pragma once

#include <map>

#include "core/tree/tree_node.h"
#include "tests/unit/simulation/candidate.h"
#include "tests/unit/simulation/network.h"

namespace mapperd::test {

class Cluster;

// A fake patch. A received patch is valid if it equals this result.
Bytes PatchFor(ShortDigest base, const Digest& digest);

struct NodeReport {
  int node = 0;
  int version = 0;                // Grows with each change, and each start.
  commit::EpochSeen later_epoch;  // Set if the node is ahead of its coordinator.

  static NodeReport From(const Bytes& bytes);
};

class Daemon final : public TreeIo, public Network::Listener {
 public:
  // The node's faults. They last across restarts.
  struct Flaws {
    bool has_full_disk = false;
    bool alters_patches = false;
    bool objects = false;  // It objects to every proposal.
    Protocols protocols;
  };
  enum class Loss { kNothing, kFileSets, kDisk };  // kFileSets keeps the last epoch.

  Daemon(Cluster& cluster, int index, Role role) : cluster_(cluster), index_(index), role_(role) {}

  void Start();
  void Crash(bool loses_power, Loss loss);
  void Pause();
  void Resume();
  void SendReport();
  void DamageFileSets();
  // Call it after each call into the TreeNode. Does what is due, checks the limits, and sets the
  // timer.
  void Wake();

  Flaws flaws;
  int index() const { return index_; }
  Role role() const { return role_; }
  MemberId id() const { return id_; }
  int report_version() const { return report_version_; }
  bool is_running() const { return tree_node_.has_value(); }
  TreeNode& tree_node() { return *tree_node_; }
  Candidate* candidate() { return candidate_.get(); }  // Null for an agent.
  Epoch epoch() const { return active_ ? active_->record.epoch : Epoch{}; }
  bool HasStaged(ShortDigest file_set) const { return file_sets_.contains(file_set); }
  bool IsAt(Epoch wanted) const {
    return active_ && epoch() == wanted && IsSound(ShortDigestOf(active_->digest));
  }
  const commit::EpochSeen& highest() const { return highest_; }
  std::uint64_t wakes() const { return wakes_; }

  ConnectionId Dial(const std::string& address) override;
  void Send(ConnectionId connection, const Message& message) override;
  void Close(ConnectionId connection) override;
  absl::Status Stage(const Patch& patch) override;
  void KeepOnly(std::span<const ShortDigest> file_sets) override;
  absl::StatusOr<Patch> FullPatch(ShortDigest file_set) override;
  std::optional<Objection> Check(ShortDigest file_set) override;
  absl::Status Activate(const std::shared_ptr<const CommitNotice>& notice) override;

  void OnAccepted(ConnectionId connection, int dialer) override;
  void OnMessage(ConnectionId connection, Message message) override;
  void OnClosed(ConnectionId connection) override;

 private:
  Instant now() const;
  Network::Host& host();
  bool IsSound(ShortDigest file_set) const;
  void SetTimer();
  void CompareEpochs(const EpochRecord& announced);

  Cluster& cluster_;
  const int index_;
  const Role role_;
  MemberId id_{};
  int report_version_ = 0;
  std::optional<TreeNode> tree_node_;
  std::shared_ptr<Candidate> candidate_;
  Instant due_ = tree::kNoTime;
  Instant timer_at_ = tree::kNoTime;  // The queued wake-up, which may be too early.
  std::uint64_t wakes_ = 0;

  std::map<ShortDigest, bool> file_sets_;  // Whether each is sound.
  std::shared_ptr<const CommitNotice> active_;
  commit::EpochSeen highest_;      // The highest epoch that this node's readers have seen.
  commit::EpochSeen later_epoch_;  // As in its last report.
};

}  // namespace mapperd::test
