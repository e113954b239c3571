// One simulated node: a real Relay, with a disk of toy editions and the network behind its World.
#pragma once

#include <map>

#include "mapperd/agreement/relay.h"
#include "tests/unit/agreement/candidate.h"
#include "tests/unit/agreement/network.h"

namespace mapperd::test {

class Cluster;

// A toy patch, which is right if it equals this.
Bytes PatchFor(Tag base, const Digest& digest);

struct Intro {
  int node = 0;
  int version = 0;  // Grows with each change, and each start.

  static Intro From(const Bytes& bytes);
};

class Daemon final : public World, public Network::Listener {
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
  bool is_running() const { return relay_.has_value(); }
  Relay& relay() { return *relay_; }
  Candidate* candidate() { return candidate_.get(); }  // Null for an agent.
  Epoch epoch() const { return active_ ? active_->record.epoch : Epoch{}; }
  bool HasStaged(Tag edition) const { return editions_.contains(edition); }
  bool IsAt(Epoch wanted) const {
    return active_ && epoch() == wanted && IsSound(TagOf(active_->digest));
  }
  std::uint64_t wakes() const { return wakes_; }

  LinkId Dial(const std::string& address) override;
  void Send(LinkId link, const Message& message) override;
  void Close(LinkId link) override;
  absl::Status Stage(const Parcel& parcel) override;
  void KeepOnly(std::span<const Tag> editions) override;
  absl::StatusOr<Parcel> Whole(Tag edition) override;
  std::optional<Objection> Check(Tag edition) override;
  absl::Status Activate(const std::shared_ptr<const Verdict>& verdict) override;

  void OnAccepted(LinkId link, int dialer) override;
  void OnMessage(LinkId link, Message message) override;
  void OnClosed(LinkId link) override;

 private:
  Instant now() const;
  Network::Host& host();
  bool IsSound(Tag edition) const;
  void SetTimer();

  Cluster& cluster_;
  const int index_;
  const Role role_;
  MemberId id_{};
  int intro_version_ = 0;
  std::optional<Relay> relay_;
  std::shared_ptr<Candidate> candidate_;
  Instant due_ = tree::kNoTime;
  Instant timer_at_ = tree::kNoTime;  // Of the event that is queued, which may be too early.
  std::uint64_t wakes_ = 0;

  std::map<Tag, bool> editions_;  // Whether each is sound.
  std::shared_ptr<const Verdict> active_;
  Epoch highest_{};  // That its readers have seen.
};

}  // namespace mapperd::test
