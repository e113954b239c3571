#include "mapperd/agent/leader_publisher.h"

#include "common/base/clock.h"
#include "core/util/status_macros.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd {
namespace {

// Every node receives the commit notice at each heartbeat, so the notice must stay small.
constexpr std::size_t kMaxProblems = 4;
constexpr std::size_t kMaxSubjects = 8;
constexpr std::chrono::seconds kProblemDelay{1};

constexpr std::size_t kMaxCompiled = 8;

}  // namespace

std::vector<Problem> ProblemsForNotice(std::vector<Problem> problems) {
  std::ranges::stable_sort(problems, {}, &Problem::severity);
  while (problems.size() > kMaxProblems) problems.pop_back();
  for (Problem& problem : problems) {
    if (problem.subjects.size() > kMaxSubjects) problem.subjects.resize(kMaxSubjects);
  }
  return problems;
}

std::optional<Digest> LeaderPublisher::Propose(const std::shared_ptr<const Map>& map,
                                               const Map* previous) {
  const absl::StatusOr<Patch> patch = Compile(map, previous);
  registry_.SetProblem(StatusRegistry::Topic::kMapCompiler, ProblemKind::kMapCompileFailed,
                       patch.status());
  if (!patch.ok()) return std::nullopt;
  if (patch->patch) {
    const auto credential = keyring_ ? keyring_->current() : nullptr;
    tree_node_.Propose(
        {Sign(Proposal{map->epoch, patch->digest}, credential.get()), patch->base, patch->patch},
        Clock::now());
  }
  return patch->digest;
}

bool LeaderPublisher::Announce(const std::shared_ptr<const Map>& map, const EpochRecord& record,
                               bool installed) {
  if (tree_node_.active() && map->epoch < tree_node_.active()->record.epoch) return false;
  const std::optional<Digest> digest = Propose(map, nullptr);
  if (!digest) return true;
  compiled_.erase(compiled_.begin(), compiled_.lower_bound(map->epoch));
  const bool has_changed =
      !notice_ || notice_->digest != *digest || notice_->installed != installed;
  notice_ = {.record = {.epoch = record.epoch,
                        .at = record.at,
                        .cause = record.cause,
                        .routes = record.routes,
                        .paused = record.paused,
                        .waves = record.waves,
                        .blocks = record.blocks},
             .digest = *digest,
             .confirmed_at = tree_node_.active() ? tree_node_.active()->confirmed_at : Time(),
             .installed = installed,
             .problems = notice_ ? notice_->problems : std::vector<Problem>(),
             .cluster = map->cluster};
  if (has_changed) SendNotice();
  return true;
}

std::optional<Patch> LeaderPublisher::FullPatch(ShortDigest file_set) const {
  for (const auto& [epoch, compiled] : compiled_) {
    const MapImage& image = *compiled.image;
    if (ShortDigestOf(image.digest()) == file_set)
      return Patch{{}, image.digest(), Share(image.FullPatch())};
  }
  return std::nullopt;
}

void LeaderPublisher::NoteNewProblems() {
  if (notice_ && notice_->problems != ProblemsForNotice(registry_.Read().problems)) {
    repeat_at_ = std::min(repeat_at_, Clock::now() + kProblemDelay);
  }
}

void LeaderPublisher::Tick(Instant now) {
  if (now >= repeat_at_) SendNotice();
}

absl::StatusOr<Patch> LeaderPublisher::Compile(const std::shared_ptr<const Map>& map,
                                               const Map* previous) {
  if (const auto same = compiled_.find(map->epoch);
      same != compiled_.end() && same->second.map == map) {
    return Patch{.digest = same->second.image->digest()};
  }
  std::shared_ptr<const MapImage> base;
  for (const auto& [epoch, compiled] : compiled_) {
    if (epoch <= map->epoch && (!base || compiled.map.get() == previous)) base = compiled.image;
  }
  // A new coordinator continues from the file set that its predecessor announced.
  if (const auto active = store_.active(); !base && active) {
    base = LoadMapImage(*active).value_or(nullptr);
    if (base && store_.metadata().epoch == map->epoch &&
        store_.metadata().changed_at == map->changed_at) {
      compiled_[map->epoch] = {map, base};
      return Patch{.digest = base->digest()};
    }
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const MapImage> image, CompileMap(base.get(), *map));
  compiled_[map->epoch] = {map, image};
  // The oldest image stays, because the nodes have that file set active.
  if (compiled_.size() > kMaxCompiled) compiled_.erase(std::next(compiled_.begin()));
  return Patch{base ? ShortDigestOf(base->digest()) : ShortDigest{}, image->digest(),
               Share(image->patch())};
}

void LeaderPublisher::SendNotice() {
  const auto credential = keyring_ ? keyring_->current() : nullptr;
  DaemonStatus status = registry_.Read();
  notice_->confirmed_at =
      std::max({notice_->confirmed_at, status.confirmed_at, notice_->record.at});
  notice_->problems = ProblemsForNotice(std::move(status.problems));
  if (credential) notice_->coordinator = credential->identity().name;
  tree_node_.Announce(Sign(*notice_, credential.get()), Clock::now());
  repeat_at_ = Clock::now() + tree::kHeartbeatInterval;
}

}  // namespace mapperd
