#include "mapperd/election/election.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "core/util/printable.h"

namespace mapperd::etcd {
namespace {

using namespace std::chrono_literals;

// We ask rather than watch: a watch on a stopped member is silent, and etcd 3.4 can lose its
// events.
constexpr auto kLeaderLooksEvery = 500ms;
constexpr auto kOthersLookEvery = 250ms;

// A claim that is placed again under a new lease holds its first revision. So a candidate that
// wakes from a long stop, still believing itself beside the master, does not outrank its successor.
Revision AgeOf(const Entry& claim) {
  Revision first = 0;
  return absl::SimpleAtoi(claim.value, &first) && first != 0 ? first : claim.written_at;
}

}  // namespace

Election::~Election() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
  if (lease_) client_.Revoke(*lease_).IgnoreError();  // Else it ends by itself.
}

void Election::Campaign(std::function<void(const Leadership&)> listener) {
  listener_ = std::move(listener);
  thread_ = std::thread([this] { Run(); });
}

void Election::Claim(bool is_beside_master) {
  const std::lock_guard lock(mutex_);
  if (is_beside_master == (claim_ % 2 == 1)) return;
  ++claim_;
  changed_.notify_one();
}

void Election::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const std::uint64_t claim = claim_;
    lock.unlock();
    Announce();
    const Clock::time_point start = Clock::now();
    const absl::Status status = Step(start, claim);
    // The words of a lasting failure vary, and are no news.
    if (status.code() != state_.trouble.code()) state_.trouble = status;
    if (!status.ok() && !state_.term) state_.leader.clear();
    Announce();

    const bool leads = status.ok() && state_.term;
    Clock::time_point next = start + (leads ? kLeaderLooksEvery : kOthersLookEvery);
    if (status.ok() && lease_) next = std::min(next, renewed_at_ + RenewEvery());
    lock.lock();
    changed_.wait_until(lock, std::min(next, TermEnd()),
                        [&] { return stopping_ || claim_ != claim; });
  }
}

void Election::Announce() {
  if (Clock::now() >= TermEnd()) state_ = {.trouble = state_.trouble};
  if (state_ == announced_) return;
  announced_ = state_;
  listener_(state_);
}

absl::Status Election::Step(Clock::time_point now, std::uint64_t claim) {
  if (lease_) {
    if (absl::Status renewed = Renew(now); !renewed.ok()) return renewed;
  }
  absl::StatusOr<Poll> poll = Look();
  if (!poll.ok()) return poll.status();
  const bool claims = claim % 2 == 1;
  const bool is_vacant = poll->leader.written_at == 0;
  if (!lease_ && (claims || (is_vacant && poll->claims.empty()))) {
    const absl::StatusOr<LeaseId> granted = client_.Grant(length_);
    if (!granted.ok()) return granted.status();
    lease_ = *granted;
    renewed_at_ = now;
  }
  if (!lease_) return absl::OkStatus();

  const absl::StatusOr<bool> changed = Place(claim, *poll);
  if (!changed.ok()) return changed.status();
  if (*changed) poll = Look();
  if (!poll.ok()) return poll.status();
  // The key may be ours without a term, after a silence in which etcd stretched the lease.
  const auto newest = std::ranges::max_element(poll->claims, {}, AgeOf);
  const bool is_due = newest != poll->claims.end()
                          ? newest->lease == *lease_
                          : poll->leader.written_at == 0 || poll->leader.lease == *lease_;
  return is_due && !state_.term ? Take(*poll) : absl::OkStatus();
}

absl::Status Election::Renew(Clock::time_point now) {
  if (now < renewed_at_ + RenewEvery()) return absl::OkStatus();
  const absl::StatusOr<bool> alive = client_.Renew(*lease_, TermEnd());
  if (!alive.ok()) return alive.status();
  if (!*alive) {
    lease_.reset();
    if (state_.term) state_ = {};
  }
  Announce();  // First, since an answer that comes too late does not save the term.
  renewed_at_ = now;
  return absl::OkStatus();
}

absl::StatusOr<Election::Poll> Election::Look() {
  absl::StatusOr<Outcome> read = client_.Run(
      {.then = {Get{{keys_.Format()}}, Get{{keys_.Leader()}}, Get{Under(keys_.Claims())}}},
      TermEnd());
  if (!read.ok()) return read.status();
  Poll poll{read->First(0), read->First(1), read->found[2]};
  if (absl::Status known = keys_.CheckFormat(poll.format); !known.ok()) {
    lease_.reset();  // Left to run out, so that a newer candidate may lead.
    state_.term.reset();
    return known;
  }
  if (state_.term != static_cast<Term>(poll.leader.written_at)) state_.term.reset();
  const bool is_stale = !state_.term && poll.leader.lease == lease_;
  state_.leader = is_stale ? "" : Printable(poll.leader.value);
  return poll;
}

// Brings our claim in etcd into line, and says whether it had to.
absl::StatusOr<bool> Election::Place(std::uint64_t claim, const Poll& poll) {
  const std::string key = keys_.Claim(*lease_);
  const auto ours = std::ranges::find(poll.claims, key, &Entry::key);
  const Revision written_at = ours == poll.claims.end() ? 0 : ours->written_at;
  const bool claims = claim % 2 == 1;
  const bool is_new = claim != placed_claim_;
  if (claims ? written_at != 0 && !is_new : written_at == 0) return false;

  const Put put{key, std::to_string(is_new ? 0 : placed_at_), *lease_};
  const absl::StatusOr<Outcome> placed = client_.Run(
      {{WrittenAt{key, written_at}}, {claims ? Operation(put) : Delete{{key}}}}, TermEnd());
  if (!placed.ok()) return placed.status();
  if (is_new) placed_at_ = placed->revision;
  placed_claim_ = claim;
  return true;
}

absl::Status Election::Take(const Poll& poll) {
  Transaction take{{WrittenAt{keys_.Leader(), poll.leader.written_at},
                    WrittenAt{keys_.Format(), poll.format.written_at}},
                   {Put{keys_.Leader(), name_, *lease_}},
                   {Get{{keys_.Leader()}}}};
  if (poll.format.written_at == 0)
    take.then.emplace_back(Put{keys_.Format(), std::string(kFormat)});
  const absl::StatusOr<Outcome> taken = client_.Run(take);
  if (!taken.ok()) return taken.status();
  const Entry leader = taken->held ? Entry{{}, name_, taken->revision, *lease_} : taken->First(0);
  if (leader.lease == *lease_ && leader.written_at != poll.leader.written_at) {
    state_.term = static_cast<Term>(leader.written_at);
  }
  state_.leader = Printable(leader.value);
  return absl::OkStatus();
}

}  // namespace mapperd::etcd
