#include "mapperd/election/etcd_cluster.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "common/config/settings.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using etcd::Get;
using etcd::KeyValue;
using etcd::ModRevisionIs;
using etcd::Put;

// The election polls instead of watching. A watch on a stopped member is silent, and etcd 3.4 can
// lose a watch's events.
constexpr auto kLeaderPollInterval = 500ms;
constexpr auto kFollowerPollInterval = 250ms;

// Returns the revision at which a claim was first made. A claim that is written again under a new
// lease holds that revision as its value. So a candidate that wakes from a long pause, and still
// believes that it has the master SM, does not outrank its successor.
etcd::Revision FirstRevisionOf(const KeyValue& claim) {
  etcd::Revision first = 0;
  return absl::SimpleAtoi(claim.value, &first) && first != 0 ? first : claim.mod_revision;
}

bool IsClaiming(std::uint64_t claim_changes) { return claim_changes % 2 == 1; }

}  // namespace

EtcdClusterOptions EtcdClusterOptionsOf(const Settings& settings) {
  return {.members = settings.etcd,
          .cluster = settings.cluster,
          .name = settings.host_name,
          .lease = std::chrono::ceil<std::chrono::seconds>(settings.lease),
          .store = {.history = static_cast<std::size_t>(settings.history_epochs)}};
}

EtcdCluster::EtcdCluster(EtcdClusterOptions options, const Keyring& keyring)
    : options_(std::move(options)),
      keys_(options_.cluster),
      client_(etcd::Client::Connect(options_.members, keyring)) {}

EtcdCluster::~EtcdCluster() {
  thread_ = {};                                             // Stops and joins the thread.
  if (lease_) client_->LeaseRevoke(*lease_).IgnoreError();  // On failure, the lease just expires.
}

void EtcdCluster::Campaign(std::function<void(const Leadership&)> listener) {
  listener_ = std::move(listener);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void EtcdCluster::Claim(bool has_local_master_sm) {
  if (is_claiming_.exchange(has_local_master_sm) == has_local_master_sm) return;
  new_claim_changes_.Post([](std::uint64_t& changes) { ++changes; });
}

std::unique_ptr<Store> EtcdCluster::StoreFor(std::optional<Term> term) {
  return etcd::MakeStore(*client_, keys_, term, options_.store);
}

void EtcdCluster::Run(const std::stop_token& stop) {
  Clock::time_point next_poll = Clock::now();
  while (true) {
    claim_changes_ += new_claim_changes_.Take(stop, std::min(next_poll, TermEnd()));
    if (stop.stop_requested()) return;
    NotifyListener();
    const Clock::time_point start = Clock::now();
    const absl::Status status = Poll(start);
    // The message of a lasting failure varies, so only a change of code counts as news.
    if (status.code() != state_.error.code()) state_.error = status;
    if (!status.ok() && !state_.term) state_.leader.clear();
    NotifyListener();

    next_poll = start + (status.ok() && state_.term ? kLeaderPollInterval : kFollowerPollInterval);
    if (status.ok() && lease_) next_poll = std::min(next_poll, NextRenewal());
  }
}

// Ends the term if its lease has run out, and tells the listener of any change.
void EtcdCluster::NotifyListener() {
  if (Clock::now() >= TermEnd()) state_ = {.error = state_.error};
  if (state_ == notified_) return;
  notified_ = state_;
  listener_(state_);
}

// Renews the lease, updates this candidate's claim, and takes the leader key if it is our turn.
absl::Status EtcdCluster::Poll(Clock::time_point now) {
  RETURN_IF_ERROR(RenewLeaseIfDue(now));
  ASSIGN_OR_RETURN(ElectionKeys seen, ReadKeys());
  const bool is_open_to_all = seen.leader.mod_revision == 0 && seen.claims.empty();
  if (!lease_) {
    if (!IsClaiming(claim_changes_) && !is_open_to_all) return absl::OkStatus();
    ASSIGN_OR_RETURN(lease_, client_->LeaseGrant(options_.lease));
    renewed_at_ = now;
  }
  ASSIGN_OR_RETURN(const bool changed, SyncClaim(seen));
  if (changed) {
    ASSIGN_OR_RETURN(seen, ReadKeys());
  }
  // The leader key may be ours although we have no term. That follows an outage in which we gave
  // up the term, but etcd extended the lease.
  const auto newest = std::ranges::max_element(seen.claims, {}, FirstRevisionOf);
  const bool is_our_turn = newest != seen.claims.end()
                               ? newest->lease == *lease_
                               : seen.leader.mod_revision == 0 || seen.leader.lease == *lease_;
  return is_our_turn && !state_.term ? TakeLeaderKey(seen) : absl::OkStatus();
}

absl::Status EtcdCluster::RenewLeaseIfDue(Clock::time_point now) {
  if (!lease_ || now < NextRenewal()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool is_alive, client_->LeaseKeepAlive(*lease_, TermEnd()));
  if (!is_alive) {
    lease_.reset();
    if (state_.term) state_ = {};
  }
  NotifyListener();  // Before `renewed_at_` moves, since a late answer must not save the term.
  renewed_at_ = now;
  return absl::OkStatus();
}

// Also brings `state_` up to date with the leader key.
absl::StatusOr<EtcdCluster::ElectionKeys> EtcdCluster::ReadKeys() {
  const etcd::TxnRequest read{.success = {Get{{keys_.Format()}}, Get{{keys_.Leader()}},
                                          Get{etcd::PrefixRange(keys_.Claims())}}};
  ASSIGN_OR_RETURN(const etcd::TxnResponse found, client_->Txn(read, TermEnd()));
  ElectionKeys seen{found.First(0), found.First(1), found.responses[2]};
  if (absl::Status known = keys_.CheckFormat(seen.format); !known.ok()) {
    // The lease is left to expire, so that a candidate of a newer release may lead.
    lease_.reset();
    state_.term.reset();
    return known;
  }
  if (state_.term != static_cast<Term>(seen.leader.mod_revision)) state_.term.reset();
  const bool is_our_ended_term = !state_.term && seen.leader.lease == lease_;
  state_.leader = is_our_ended_term ? "" : Printable(seen.leader.value);
  return seen;
}

// Writes or deletes this candidate's claim key, and returns whether that was needed.
absl::StatusOr<bool> EtcdCluster::SyncClaim(const ElectionKeys& seen) {
  const std::string key = keys_.Claim(*lease_);
  const auto ours = std::ranges::find(seen.claims, key, &KeyValue::key);
  const etcd::Revision mod_revision = ours == seen.claims.end() ? 0 : ours->mod_revision;
  const bool claims = IsClaiming(claim_changes_);
  const bool is_new = claim_changes_ != synced_claim_changes_;
  if (claims ? mod_revision != 0 && !is_new : mod_revision == 0) return false;

  const Put put{key, std::to_string(is_new ? 0 : claimed_at_), *lease_};
  const etcd::TxnRequest sync{{ModRevisionIs{key, mod_revision}},
                              {claims ? etcd::RequestOp(put) : etcd::Delete{{key}}}};
  ASSIGN_OR_RETURN(const etcd::TxnResponse response, client_->Txn(sync, TermEnd()));
  if (is_new) claimed_at_ = response.revision;
  synced_claim_changes_ = claim_changes_;
  return true;
}

absl::Status EtcdCluster::TakeLeaderKey(const ElectionKeys& seen) {
  etcd::TxnRequest take{{ModRevisionIs{keys_.Leader(), seen.leader.mod_revision},
                         ModRevisionIs{keys_.Format(), seen.format.mod_revision}},
                        {Put{keys_.Leader(), options_.name, *lease_}},
                        {Get{{keys_.Leader()}}}};
  if (seen.format.mod_revision == 0) {
    take.success.emplace_back(Put{keys_.Format(), std::string(etcd::kFormatVersion)});
  }
  ASSIGN_OR_RETURN(const etcd::TxnResponse response, client_->Txn(take));
  // A failure may be that of a duplicate, in which case the key is ours all the same.
  const KeyValue leader = response.succeeded
                              ? KeyValue{{}, options_.name, response.revision, *lease_}
                              : response.First(0);
  if (leader.lease == *lease_ && leader.mod_revision != seen.leader.mod_revision) {
    state_.term = static_cast<Term>(leader.mod_revision);
  }
  state_.leader = Printable(leader.value);
  return absl::OkStatus();
}

}  // namespace mapperd
