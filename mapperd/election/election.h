// One candidate's part in choosing the leader. See EtcdCluster for the contract.
//
// A candidate's claim and, while it leads, the leader's key are tied to a lease of its own.
// The revision at which that key was written is the term. Nobody hands the lead over: whoever is
// due takes it, so it never passes to the dead.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "mapperd/election/etcd_cluster.h"
#include "mapperd/store/etcd_keys.h"

namespace mapperd::etcd {

class Election {
 public:
  Election(Client& client, const EtcdClusterOptions& options)
      : client_(client), keys_(options.cluster), name_(options.name), length_(options.lease) {}
  ~Election();

  void Campaign(std::function<void(const Leadership&)> listener);
  void Claim(bool is_beside_master);

 private:
  struct Poll {
    Entry format;
    Entry leader;
    std::vector<Entry> claims;
  };

  void Run();
  absl::Status Step(Clock::time_point now, std::uint64_t claim);
  absl::Status Renew(Clock::time_point now);
  absl::StatusOr<Poll> Look();
  absl::StatusOr<bool> Place(std::uint64_t claim, const Poll& poll);
  absl::Status Take(const Poll& poll);
  Clock::time_point TermEnd() const { return state_.term ? renewed_at_ + length_ : kNever; }
  Clock::duration RenewEvery() const { return Clock::duration(length_) / 6; }
  void Announce();

  Client& client_;
  const Keys keys_;
  const std::string name_;
  const std::chrono::seconds length_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t claim_ = 0;  // Counts the changes: odd while we claim.
  bool stopping_ = false;

  // The thread's own.
  std::function<void(const Leadership&)> listener_;
  Leadership state_;
  Leadership announced_;
  std::optional<LeaseId> lease_;
  Clock::time_point renewed_at_;  // When the request was sent.
  std::uint64_t placed_claim_ = 0;
  Revision placed_at_ = 0;  // When `placed_claim_` first reached etcd.

  std::thread thread_;
};

}  // namespace mapperd::etcd
