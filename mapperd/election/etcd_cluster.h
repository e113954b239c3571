// One candidate's use of etcd: the election of the coordinator, and the store that it fences.
//
// Each candidate has an etcd lease of its own. Its claim key is attached to that lease, and so is
// the leader key while it leads. Leadership is never handed over. The candidate whose turn it is
// takes the leader key itself, so leadership cannot pass to a dead candidate.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/mailbox.h"
#include "common/trust/credential.h"
#include "mapperd/store/etcd_store.h"

namespace mapperd {

struct Leadership {
  std::optional<Term> term;  // Set while this candidate leads, as far as it knows.
  std::string leader;        // The leader's name. Empty if there is none, or if it is unknown.
  absl::Status error;        // Why the leader is unknown, for the admin.

  friend bool operator==(const Leadership&, const Leadership&) = default;
};

struct EtcdClusterOptions {
  std::vector<std::string> members;  // Each is "HOST:PORT". Must not be empty.
  std::string cluster;               // Several clusters may share one etcd.
  std::string name;                  // This candidate's name, for people. It need not be unique.
  std::chrono::seconds lease{3};
  StoreOptions store;
};

struct Settings;
EtcdClusterOptions EtcdClusterOptionsOf(const Settings& settings);

// Any thread may call it.
class EtcdCluster {
 public:
  // Does not wait for etcd. `keyring` must outlive this object. Each new connection uses the
  // keyring's current credential.
  EtcdCluster(EtcdClusterOptions options, const Keyring& keyring);
  // Revokes the lease, so that another candidate need not wait for it to expire.
  ~EtcdCluster();

  // Takes part in the election from now on, on a thread of its own. Call it once. `listener` runs
  // on that thread at each change. It must not block, since the thread also renews the lease.
  //
  // Each term is greater than all earlier terms, and a term that has ended never resumes. The
  // listener hears that a term has ended no later than one lease after the last renewal was sent.
  void Campaign(std::function<void(const Leadership&)> listener);

  // Claims the leadership, or withdraws the claim. The coordinator should run on the master SM's
  // node, so a candidate claims while it has a local master SM. Never blocks.
  //
  // Within about half a second, the live candidate with the newest claim leads. With no claim, the
  // leader stays. A claim's age counts from when the argument last changed from false to true, so
  // calling Claim(true) again changes nothing. The old leader is fenced at once, but may learn that
  // up to half a second later.
  void Claim(bool has_local_master_sm);

  // Returns a store that is fenced by `term`; see etcd::MakeStore(). It must not outlive this
  // object.
  std::unique_ptr<Store> StoreFor(std::optional<Term> term);

  etcd::Client& client() { return *client_; }

 private:
  // The election's keys, as of one revision.
  struct ElectionKeys {
    etcd::KeyValue format;
    etcd::KeyValue leader;
    std::vector<etcd::KeyValue> claims;
  };

  void Run(const std::stop_token& stop);
  absl::Status Poll(Clock::time_point now);
  absl::Status RenewLeaseIfDue(Clock::time_point now);
  absl::StatusOr<ElectionKeys> ReadKeys();
  absl::StatusOr<bool> SyncClaim(const ElectionKeys& seen);
  absl::Status TakeLeaderKey(const ElectionKeys& seen);
  void NotifyListener();
  Clock::time_point TermEnd() const { return state_.term ? renewed_at_ + options_.lease : kNever; }
  // With six renewals for each lease, a term survives an outage of five sixths of the lease.
  Clock::time_point NextRenewal() const {
    return renewed_at_ + Clock::duration(options_.lease) / 6;
  }

  const EtcdClusterOptions options_;
  const etcd::Keys keys_;
  const std::unique_ptr<etcd::Client> client_;

  std::atomic<bool> is_claiming_ = false;
  Mailbox<std::uint64_t> new_claim_changes_;  // Counts the changes that the thread has not seen.

  // Only the election's thread uses these.
  std::function<void(const Leadership&)> listener_;
  Leadership state_;
  Leadership notified_;
  std::optional<etcd::LeaseId> lease_;
  Clock::time_point renewed_at_;            // When the last successful renewal was sent.
  std::uint64_t claim_changes_ = 0;         // Odd while this candidate claims.
  std::uint64_t synced_claim_changes_ = 0;  // The value of `claim_changes_` that etcd last got.
  etcd::Revision claimed_at_ = 0;           // When that change first reached etcd.

  std::jthread thread_;
};

}  // namespace mapperd
