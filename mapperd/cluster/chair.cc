#include "mapperd/cluster/chair.h"

#include "mapperd/cluster/wire.h"
#include "mapperd/host/clock.h"

namespace mapperd {
namespace {

constexpr std::size_t kMostProblems = 4;
constexpr std::chrono::seconds kProblemDelay{1};

}  // namespace

absl::StatusOr<Digest> Chair::Offer(const std::shared_ptr<const Map>& map, const Map* previous) {
  const absl::StatusOr<Parcel> parcel = archive_.PrintOf(map, previous);
  board_.SetProblem(Board::Topic::kEdition, parcel.status());
  if (!parcel.ok()) return parcel.status();
  if (parcel->patch) {
    const auto credential = keyring_ ? keyring_->current() : nullptr;
    relay_.Propose(
        {Sign(Proposal{map->epoch, parcel->digest}, credential.get()), parcel->base, parcel->patch},
        Clock::now());
  }
  return parcel->digest;
}

Tag Chair::Propose(const std::shared_ptr<const Map>& map, const Map* previous) {
  const absl::StatusOr<Digest> digest = Offer(map, previous);
  return digest.ok() ? TagOf(*digest) : Tag{};
}

bool Chair::Announce(const std::shared_ptr<const Map>& map, const EpochRecord& record,
                     bool installed) {
  if (relay_.active() && map->epoch < relay_.active()->record.epoch) return false;
  const absl::StatusOr<Digest> digest = Offer(map, nullptr);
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
              .confirmed_at = relay_.active() ? relay_.active()->confirmed_at : Time(),
              .installed = installed,
              .problems = verdict_ ? verdict_->problems : std::vector<std::string>(),
              .cluster = map->cluster};
  if (is_news) Repeat();
  return true;
}

std::vector<std::string> Chair::ProblemsToTell() const {
  std::vector<std::string> problems = board_.Read().problems;
  if (problems.size() > kMostProblems) problems.resize(kMostProblems);
  return problems;
}

void Chair::Repeat() {
  const auto credential = keyring_ ? keyring_->current() : nullptr;
  verdict_->confirmed_at =
      std::max({verdict_->confirmed_at, board_.Read().confirmed_at, verdict_->record.at});
  verdict_->problems = ProblemsToTell();
  if (credential) verdict_->coordinator = credential->identity().name;
  relay_.Announce(Sign(*verdict_, credential.get()), Clock::now());
  repeat_at_ = Clock::now() + tree::kBeat;
}

void Chair::NoteNewProblems() {
  if (verdict_ && verdict_->problems != ProblemsToTell()) {
    repeat_at_ = std::min(repeat_at_, Clock::now() + kProblemDelay);
  }
}

void Chair::Tick(Instant now) {
  if (now >= repeat_at_) Repeat();
}

}  // namespace mapperd
