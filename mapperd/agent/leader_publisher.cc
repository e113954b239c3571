#include "mapperd/agent/leader_publisher.h"

#include "common/base/clock.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd {
namespace {

// Every node receives the commit notice at each heartbeat, so it stays small.
constexpr std::size_t kMaxProblems = 4;
constexpr std::size_t kMaxSubjects = 8;
constexpr std::chrono::seconds kProblemDelay{1};

}  // namespace

absl::StatusOr<Digest> LeaderPublisher::ProposeMessage(const std::shared_ptr<const Map>& map,
                                                       const Map* previous) {
  const absl::StatusOr<Patch> parcel = archive_.PrintOf(map, previous);
  registry_.SetProblem(StatusRegistry::Topic::kMapCompiler, ProblemKind::kMapCompileFailed,
                       parcel.status());
  if (!parcel.ok()) return parcel.status();
  if (parcel->patch) {
    const auto credential = keyring_ ? keyring_->current() : nullptr;
    tree_node_.Propose(
        {Sign(Proposal{map->epoch, parcel->digest}, credential.get()), parcel->base, parcel->patch},
        Clock::now());
  }
  return parcel->digest;
}

ShortDigest LeaderPublisher::Propose(const std::shared_ptr<const Map>& map, const Map* previous) {
  const absl::StatusOr<Digest> digest = ProposeMessage(map, previous);
  return digest.ok() ? TagOf(*digest) : ShortDigest{};
}

bool LeaderPublisher::Announce(const std::shared_ptr<const Map>& map, const EpochRecord& record,
                               bool installed) {
  if (tree_node_.active() && map->epoch < tree_node_.active()->record.epoch) return false;
  const absl::StatusOr<Digest> digest = ProposeMessage(map, nullptr);
  if (!digest.ok()) return true;
  archive_.DropPrintsBefore(map->epoch);
  const bool is_news = !verdict_ || verdict_->digest != *digest || verdict_->installed != installed;
  verdict_ = {.record = {.epoch = record.epoch,
                         .at = record.at,
                         .cause = record.cause,
                         .routes = record.routes,
                         .paused = record.paused,
                         .waves = record.waves,
                         .blocks = record.blocks},
              .digest = *digest,
              .confirmed_at = tree_node_.active() ? tree_node_.active()->confirmed_at : Time(),
              .installed = installed,
              .problems = verdict_ ? verdict_->problems : std::vector<Problem>(),
              .cluster = map->cluster};
  if (is_news) Repeat();
  return true;
}

std::vector<Problem> ProblemsForNotice(std::vector<Problem> problems) {
  std::ranges::stable_sort(problems, {}, &Problem::severity);
  while (problems.size() > kMaxProblems) problems.pop_back();
  for (Problem& problem : problems) {
    if (problem.subjects.size() > kMaxSubjects) problem.subjects.resize(kMaxSubjects);
  }
  return problems;
}

void LeaderPublisher::Repeat() {
  const auto credential = keyring_ ? keyring_->current() : nullptr;
  verdict_->confirmed_at =
      std::max({verdict_->confirmed_at, registry_.Read().confirmed_at, verdict_->record.at});
  verdict_->problems = ProblemsForNotice(registry_.Read().problems);
  if (credential) verdict_->coordinator = credential->identity().name;
  tree_node_.Announce(Sign(*verdict_, credential.get()), Clock::now());
  repeat_at_ = Clock::now() + tree::kBeat;
}

void LeaderPublisher::NoteNewProblems() {
  if (verdict_ && verdict_->problems != ProblemsForNotice(registry_.Read().problems)) {
    repeat_at_ = std::min(repeat_at_, Clock::now() + kProblemDelay);
  }
}

void LeaderPublisher::Tick(Instant now) {
  if (now >= repeat_at_) Repeat();
}

}  // namespace mapperd
