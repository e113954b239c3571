#include "tests/unit/simulation/etcd.h"

namespace mapperd::test {
namespace {

constexpr Duration kCall = 4ms;

}  // namespace

Etcd::Etcd(Stage& stage, Network& network, int candidates, int host,
           std::function<void(int)> on_view)
    : stage_(stage),
      network_(network),
      host_(host),
      on_view_(std::move(on_view)),
      clients_(candidates) {
  stage_.After(kPoll, [this] { Poll(); });
}

void Etcd::SetQuorum(bool has_quorum) {
  if (has_quorum && !has_quorum_) expires_at_ = stage_.now() + kLease;  // etcd renews leases.
  has_quorum_ = has_quorum;
}

void Etcd::Claim(int candidate, bool has_local_master) {
  clients_[candidate].claim = has_local_master ? ++claims_ : 0;
}

void Etcd::Forget(int candidate) { clients_[candidate] = {}; }

bool Etcd::Answers(int candidate) const {
  return has_quorum_ && network_.Reaches(candidate, host_) && network_.Reaches(host_, candidate);
}

void Etcd::Poll() {
  if (has_quorum_ && stage_.now() >= expires_at_) lease_ = {};
  const int first = stage_.Below(clients_.size());
  for (std::size_t i = 0; i < clients_.size(); ++i) {
    const int candidate = (first + i) % clients_.size();
    if (!network_.host(candidate).listener || network_.host(candidate).is_paused) continue;
    Client& client = clients_[candidate];
    const View before = client.view;
    if (stage_.now() >= client.renewed_at + kLease) client.view = {};
    if (Answers(candidate)) Renew(candidate);
    if (client.view.term != before.term || client.view.leader != before.leader) on_view_(candidate);
  }
  stage_.After(kPoll, [this] { Poll(); });
}

void Etcd::Renew(int candidate) {
  Client& client = clients_[candidate];
  client.renewed_at = stage_.now();
  const bool is_outbid = std::ranges::any_of(clients_, [&](const Client& other) {
    return other.claim > client.claim && stage_.now() < other.renewed_at + kLease;
  });
  if (lease_.term == 0 && !is_outbid) client.view = lease_ = {++counts_.terms, candidate};
  if (lease_.term == client.view.term && is_outbid) lease_ = {};
  if (lease_.term != 0 && lease_.term == client.view.term) {
    expires_at_ = stage_.now() + kLease;
  } else {
    client.view = {.leader = lease_.leader};
  }
}

void Etcd::SetHealth(Health health) {
  health_ = health;
  if (health == Health::kHung) return;
  for (std::function<void()>& call : std::exchange(hung_calls_, {})) {
    stage_.After(kCall, std::move(call));
  }
}

void Etcd::Restore(std::size_t epochs) {
  entries_.resize(epochs + 1);
  lease_ = {};
}

const Entry* Etcd::Find(const MapPtr& map) const {
  for (auto [entry, end] = ever_.equal_range(map->epoch); entry != end; ++entry) {
    if (entry->second.map == map) return &entry->second;
  }
  return nullptr;
}

void Etcd::Read(int candidate, const Done& done) {
  Call(candidate, /*times_out=*/false, [] { return Failure(); }, done);
}

void Etcd::Commit(int candidate, int term, MapPtr previous, Entry entry, const Done& done) {
  const bool times_out = health_ == Health::kTimesOut || !Answers(candidate);
  const auto apply = [=, this, previous = std::move(previous), entry = std::move(entry)] {
    const Failure failure = Apply(candidate, term, *previous, entry);
    counts_.late_commits += times_out && !failure;
    return failure;
  };
  Call(candidate, times_out, apply, done);
}

void Etcd::Call(int candidate, bool times_out, const std::function<Failure()>& work,
                const Done& done) {
  if (times_out || !Answers(candidate)) {
    // The client's timeout races with the machine's.
    stage_.After(990ms + stage_.UpTo(20ms), [done] { done(commit::StoreFailed::Kind::kUnknown); });
    stage_.After(stage_.UpTo(5s), [=, this] {
      if (Answers(candidate)) work();
    });
  } else if (health_ != Health::kHung) {
    counts_.slow_calls += health_ == Health::kSlow;
    stage_.After(health_ == Health::kSlow ? kSlowCall : kCall, [work, done] { done(work()); });
  } else if (++counts_.hung_calls; stage_.OneIn(2)) {
    hung_calls_.emplace_back([work, done] { done(work()); });
  } else {
    hung_calls_.emplace_back(
        [failure = work(), done] { done(failure); });  // Only the answer hangs.
  }
}

Etcd::Failure Etcd::Apply(int candidate, int term, const Map& previous, const Entry& entry) {
  using Kind = commit::StoreFailed::Kind;
  if (term != lease_.term && !stage_.Has(Plant::kNoFence)) {
    ++counts_.fenced_commits;
    return Kind::kConflict;
  }
  const Map& head = *latest().map;
  const bool follows = previous.epoch == head.epoch && previous.changed_at == head.changed_at;
  if (!follows && !stage_.Has(Plant::kNoCompare)) return Kind::kConflict;
  if (health_ == Health::kFull) {
    ++counts_.refused_commits;
    return Kind::kRefused;
  }
  stage_.Require(candidate == lease_.leader, "a deposed coordinator has committed", candidate);
  stage_.Require(follows && entry.map->epoch > head.epoch, "one epoch has two maps", candidate);
  counts_.epoch_jumps += Raw(entry.map->epoch) > Raw(head.epoch) + 1;
  entries_.push_back(entry);
  ever_.emplace(entry.map->epoch, entry);
  return std::nullopt;
}

}  // namespace mapperd::test
