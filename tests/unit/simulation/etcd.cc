#include "tests/unit/simulation/etcd.h"

namespace mapperd::test {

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
  if (has_quorum && !has_quorum_) expires_at_ = stage_.now() + kLease;  // An election stretches it.
  has_quorum_ = has_quorum;
}

void Etcd::Claim(int candidate, bool is_beside_master) {
  clients_[candidate].claim = is_beside_master ? ++claims_ : 0;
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
  if (lease_.term == 0 && !is_outbid) client.view = lease_ = {++terms_, candidate};
  if (lease_.term == client.view.term && is_outbid) lease_ = {};
  if (lease_.term != 0 && lease_.term == client.view.term) {
    expires_at_ = stage_.now() + kLease;
  } else {
    client.view = {.leader = lease_.leader};
  }
}

void Etcd::Commit(int candidate, int term, Entry entry,
                  const std::function<void(absl::Status)>& done) {
  const bool is_prompt = Answers(candidate) && !is_slow_;
  if (!is_prompt) stage_.After(1s, [done] { done(absl::UnavailableError("no answer")); });
  stage_.After(is_prompt ? 4ms : stage_.UpTo(5s), [=, this, entry = std::move(entry)] {
    if (is_prompt) return done(Apply(candidate, term, entry));
    if (Answers(candidate)) late_commits_ += Apply(candidate, term, entry).ok();
  });
}

absl::Status Etcd::Apply(int candidate, int term, const Entry& entry) {
  if (term != lease_.term && !stage_.Has(Plant::kNoFence)) {
    ++fenced_commits_;
    return absl::AbortedError("deposed");
  }
  const std::size_t epoch = Raw(entry.map->epoch);
  if (epoch != entries_.size() && !stage_.Has(Plant::kNoCompare)) return absl::AbortedError("late");
  stage_.Require(candidate == lease_.leader, "a deposed coordinator has committed", candidate);
  stage_.Require(epoch == entries_.size(), "one epoch has two maps", candidate);
  entries_.push_back(entry);
  return absl::OkStatus();
}

}  // namespace mapperd::test
