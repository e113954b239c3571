// A model of etcd as store/consensus.h describes it: one lease, and a fenced compare-and-swap.
#pragma once

#include "absl/status/status.h"
#include "tests/unit/simulation/network.h"

namespace mapperd::test {

// A map in the store.
struct Entry {
  MapPtr map = std::make_shared<const Map>();
  std::vector<int> intros;    // For each node, the version of its intro that the map holds.
  bool had_majority = false;  // By what the nodes did, not by what a Round counted.
};

class Etcd {
 public:
  static constexpr Duration kLease = 3s;
  static constexpr Duration kPoll = 250ms;

  struct View {
    int term = 0;  // Not zero while it leads, as far as it knows.
    int leader = -1;
  };

  // The candidates are the first hosts. `on_view` is called when one's view has changed.
  Etcd(Stage& stage, Network& network, int candidates, int host, std::function<void(int)> on_view);

  void SetQuorum(bool has_quorum);
  void set_is_slow(bool is_slow) { is_slow_ = is_slow; }  // Commits time out, and land late.

  const View& view(int candidate) const { return clients_[candidate].view; }
  void Claim(int candidate, bool is_beside_master);
  void Forget(int candidate);  // Its process has ended. Its lease runs on.
  bool Answers(int candidate) const;
  void Commit(int candidate, int term, Entry entry, const std::function<void(absl::Status)>& done);

  const Entry& latest() const { return entries_.back(); }
  const Entry* Find(Epoch epoch) const {
    return Raw(epoch) < entries_.size() ? &entries_[Raw(epoch)] : nullptr;
  }
  int terms() const { return terms_; }
  int late_commits() const { return late_commits_; }
  int fenced_commits() const { return fenced_commits_; }

 private:
  struct Client {
    View view;
    Instant renewed_at;
    int claim = 0;  // The higher, the newer.
  };

  void Poll();
  void Renew(int candidate);
  absl::Status Apply(int candidate, int term, const Entry& entry);

  Stage& stage_;
  Network& network_;
  const int host_;
  const std::function<void(int)> on_view_;
  std::vector<Client> clients_;
  bool has_quorum_ = true;
  bool is_slow_ = false;
  View lease_;
  Instant expires_at_;
  int terms_ = 0;
  int claims_ = 0;
  int late_commits_ = 0;
  int fenced_commits_ = 0;
  std::vector<Entry> entries_{1};  // By epoch.
};

}  // namespace mapperd::test
