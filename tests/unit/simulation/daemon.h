// One simulated node: a real TreeNode, with a disk of toy editions and the network behind its
// TreeIo.
#pragma once

#include <map>

#include "core/tree/tree_node.h"
#include "tests/unit/simulation/candidate.h"
#include "tests/unit/simulation/network.h"

namespace mapperd::test {

class Cluster;

// A toy patch, which is right if it equals this.
Bytes PatchFor(ShortDigest base, const Digest& digest);

struct NodeReport {
  int node = 0;
  int version = 0;                // Grows with each change, and each start.
  commit::EpochSeen later_epoch;  // Set if the node is ahead of its coordinator.

  static NodeReport From(const Bytes& bytes);
};

class Daemon final : public TreeIo, public Network::Listener {
 public:
  // What is wrong with it, across restarts.
  struct Flaws {
    bool has_full_disk = false;
    bool alters_patches = false;
    bool objects = false;  // To whatever a map says of its port.
    Protocols protocols;
  };
  enum class Loss { kNothing, kEditions, kDisk };  // kEditions leaves the last epoch known.

  Daemon(Cluster& cluster, int index, Role role) : cluster_(cluster), index_(index), role_(role) {}

  void Start();
  void Crash(bool loses_power, Loss loss);
  void Pause();
  void Resume();
  void Reintroduce();
  void DamageEditions();
  // Follows every call into the relay: lets all act, checks the bounds, and sets the timer.
  void Wake();

  Flaws flaws;
  int index() const { return index_; }
  Role role() const { return role_; }
  MemberId id() const { return id_; }
  int intro_version() const { return intro_version_; }
  bool is_running() const { return tree_node_.has_value(); }
  TreeNode& relay() { return *tree_node_; }
  Candidate* candidate() { return candidate_.get(); }  // Null for an agent.
  Epoch epoch() const { return active_ ? active_->record.epoch : Epoch{}; }
  bool HasStaged(ShortDigest edition) const { return editions_.contains(edition); }
  bool IsAt(Epoch wanted) const {
    return active_ && epoch() == wanted && IsSound(TagOf(active_->digest));
  }
  const commit::EpochSeen& highest() const { return highest_; }
  std::uint64_t wakes() const { return wakes_; }

  ConnectionId Dial(const std::string& address) override;
  void Send(ConnectionId link, const Message& message) override;
  void Close(ConnectionId link) override;
  absl::Status Stage(const Patch& parcel) override;
  void KeepOnly(std::span<const ShortDigest> editions) override;
  absl::StatusOr<Patch> Whole(ShortDigest edition) override;
  std::optional<Objection> Check(ShortDigest edition) override;
  absl::Status Activate(const std::shared_ptr<const CommitNotice>& verdict) override;

  void OnAccepted(ConnectionId link, int dialer) override;
  void OnMessage(ConnectionId link, Message message) override;
  void OnClosed(ConnectionId link) override;

 private:
  Instant now() const;
  Network::Host& host();
  bool IsSound(ShortDigest edition) const;
  void SetTimer();
  void CompareEpochs(const EpochRecord& announced);

  Cluster& cluster_;
  const int index_;
  const Role role_;
  MemberId id_{};
  int intro_version_ = 0;
  std::optional<TreeNode> tree_node_;
  std::shared_ptr<Candidate> candidate_;
  Instant due_ = tree::kNoTime;
  Instant timer_at_ = tree::kNoTime;  // Of the event that is queued, which may be too early.
  std::uint64_t wakes_ = 0;

  std::map<ShortDigest, bool> editions_;  // Whether each is sound.
  std::shared_ptr<const CommitNotice> active_;
  commit::EpochSeen highest_;      // The highest epoch that this node's readers have seen.
  commit::EpochSeen later_epoch_;  // As in its last report.
};

}  // namespace mapperd::test
