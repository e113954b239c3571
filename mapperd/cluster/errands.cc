#include "mapperd/cluster/errands.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr int kMostForOneChild = 8;
constexpr std::size_t kMaxReadingBytes = 1024;
constexpr Instant::duration kReadingPatience = 20s;
constexpr Instant::duration kChangePatience = 10min;  // A rebalance of a large fabric.

}  // namespace

void Errands::Fail(const std::function<bool(const Waiting&)>& is_lost) {
  std::erase_if(waiting_, [&](const auto& entry) {
    if (!is_lost(entry.second)) return false;
    entry.second.done(absl::UnavailableError(
        std::string("the coordinator did not answer: see `mapctl status`") +
        (entry.second.changes ? ". The change may still happen: see `mapctl history`" : "")));
    return true;
  });
}

void Errands::SetParent(std::optional<LinkId> parent) {
  if (std::exchange(parent_, parent) != parent) Fail([](const Waiting&) { return true; });
}

void Errands::Expire(Instant now) {
  Fail([&](const Waiting& waiting) { return now >= waiting.expires_at; });
}

void Errands::Run(Errand errand, Done done, Instant now) {
  if (serve_(errand, done)) return;
  if (!parent_) {
    return done(absl::UnavailableError(
        "only the coordinator can answer that, and none can be reached: see `mapctl status`"));
  }
  const bool changes = errand.kind == Errand::Kind::kApply;
  errand.number = ++last_number_;
  waiting_[errand.number] = {std::move(done), changes,
                             now + (changes ? kChangePatience : kReadingPatience)};
  send_(*parent_, Wire::Encode(errand));
}

void Errands::OnErrand(LinkId child, Role role, Errand errand, Instant now) {
  const bool is_crowded = ++open_[child] > kMostForOneChild;
  Done done = [this, child, number = errand.number](absl::StatusOr<std::string> response) {
    if (--open_[child] == 0) open_.erase(child);
    send_(child, Wire::Encode(ErrandReply{number, std::move(response)}));
  };
  const bool only_reads =
      (errand.kind == Errand::Kind::kHistory || errand.kind == Errand::Kind::kNodes) &&
      errand.request.size() <= kMaxReadingBytes;
  if (errand.kind == Errand::Kind::kUnknown) {
    done(absl::UnimplementedError("a node on the way to the coordinator has an older release"));
  } else if (!only_reads && role != Role::kCandidate) {
    done(absl::PermissionDeniedError("an agent's credential may only read, relay and report"));
  } else if (is_crowded) {
    done(absl::ResourceExhaustedError("too many nodes are asking the coordinator; try again"));
  } else {
    Run(std::move(errand), std::move(done), now);
  }
}

void Errands::OnReply(ErrandReply reply) {
  if (const auto waiting = waiting_.extract(reply.number)) {
    waiting.mapped().done(std::move(reply.response));
  }
}

}  // namespace mapperd
