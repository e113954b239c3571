// A model of etcd, as the election and the store use it: one lease, and a fenced compare-and-swap.
// Its store can also fail as a disk does, and be restored from a backup.
#pragma once

#include <map>

#include "core/commit/commit_events.h"
#include "tests/unit/simulation/network.h"

namespace mapperd::test {

// A map in the store.
struct Entry {
  MapPtr map = std::make_shared<const Map>();
  bool had_majority = false;  // By what the nodes did, not by what a Round counted.
};

class Etcd {
 public:
  static constexpr Duration kLease = 3s;
  static constexpr Duration kPoll = 250ms;

  struct View {
    int term = 0;  // Not zero while the candidate believes that it leads.
    int leader = -1;
  };

  enum class Health {
    kSound,
    kTimesOut,  // Commits get no answer, and may take effect up to five seconds later.
    kSlow,      // Every call succeeds after kSlowCall.
    kHung,      // No call is answered until the store has another health.
    kFull,      // Commits are refused.
  };
  static constexpr Duration kSlowCall = 1500ms;

  using Failure = std::optional<commit::StoreFailed::Kind>;  // Empty for a success.
  using Done = std::function<void(Failure)>;

  // How often each of these has happened.
  struct Counts {
    int terms = 0;
    int late_commits = 0;  // They timed out, and took effect.
    int fenced_commits = 0;
    int slow_calls = 0;
    int hung_calls = 0;
    int refused_commits = 0;
    int epoch_jumps = 0;
  };

  // The candidates are the first hosts. `on_view` is called when a candidate's view has changed.
  Etcd(Stage& stage, Network& network, int candidates, int host, std::function<void(int)> on_view);

  void SetQuorum(bool has_quorum);
  void SetHealth(Health health);
  // Loses all but the first `epochs` maps, and the lease.
  void Restore(std::size_t epochs);

  const View& view(int candidate) const { return clients_[candidate].view; }
  void Claim(int candidate, bool has_local_master);
  void Forget(int candidate);  // The process has ended, but its lease runs on.
  bool Answers(int candidate) const;
  void Read(int candidate, const Done& done);  // After a success, `done` may read latest().
  void Commit(int candidate, int term, MapPtr previous, Entry entry, const Done& done);

  const Entry& latest() const { return entries_.back(); }
  std::size_t size() const { return entries_.size() - 1; }
  // These two also know of the commits that a restore has lost.
  const Entry* Find(const MapPtr& map) const;
  bool HasCommitted(Epoch epoch) const { return ever_.contains(epoch); }
  const Counts& counts() const { return counts_; }

 private:
  struct Client {
    View view;
    Instant renewed_at;
    int claim = 0;  // The higher, the newer.
  };

  void Poll();
  void Renew(int candidate);
  void Call(int candidate, bool times_out, const std::function<Failure()>& work, const Done& done);
  Failure Apply(int candidate, int term, const Map& previous, const Entry& entry);

  Stage& stage_;
  Network& network_;
  const int host_;
  const std::function<void(int)> on_view_;
  std::vector<Client> clients_;
  bool has_quorum_ = true;
  Health health_ = Health::kSound;
  std::vector<std::function<void()>> hung_calls_;
  View lease_;
  Instant expires_at_;
  int claims_ = 0;
  Counts counts_;
  std::vector<Entry> entries_{1};  // The history, after the empty map of a new store.
  std::multimap<Epoch, Entry> ever_;
};

}  // namespace mapperd::test
