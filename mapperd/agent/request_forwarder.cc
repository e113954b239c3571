#include "mapperd/agent/request_forwarder.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr int kMostForOneChild = 8;
constexpr int kMostPetitionsForOneChild = 512;
constexpr int kMostPetitionsForOneAccount = 32;
constexpr std::size_t kMaxReadingBytes = 1024;
constexpr std::size_t kMaxPetitionBytes = 64 << 10;
constexpr std::size_t kMaxAccountBytes = 256;
// The map shares the link, and a node hangs up on one that floods it.
constexpr std::size_t kLargeReplyBytes = 16 << 10;
constexpr std::size_t kLargeBytesEachSecond = 8 << 20;

constexpr Instant::duration kReadingPatience = 20s;
constexpr Instant::duration kChangePatience = 10min;  // A rebalance of a large fabric.

absl::Status Crowded() {
  return absl::ResourceExhaustedError("too many nodes are asking the coordinator; try again");
}

}  // namespace

void RequestForwarder::Fail(const std::function<bool(const Waiting&)>& is_lost) {
  std::erase_if(waiting_, [&](const auto& entry) {
    if (!is_lost(entry.second)) return false;
    entry.second.done(absl::UnavailableError(
        std::string("the coordinator did not answer: see `mapctl status`") +
        (entry.second.changes ? ". The change may still happen: see `mapctl history`" : "")));
    return true;
  });
}

void RequestForwarder::SetParent(std::optional<ConnectionId> parent) {
  if (std::exchange(parent_, parent) != parent) Fail([](const Waiting&) { return true; });
}

void RequestForwarder::Expire(Instant now) {
  Fail([&](const Waiting& waiting) { return now >= waiting.expires_at; });
}

void RequestForwarder::Run(ForwardedRequest errand, Done done, Instant now) {
  if (serve_(errand, done)) return;
  if (!parent_) {
    return done(absl::UnavailableError(
        "only the coordinator can answer that, and none can be reached: see `mapctl status`"));
  }
  const bool changes = errand.kind == ForwardedRequest::Kind::kApply;
  errand.number = ++last_number_;
  waiting_[errand.number] = {std::move(done), changes,
                             now + (changes ? kChangePatience : kReadingPatience)};
  send_(*parent_, TreeCodec::Encode(errand));
}

bool RequestForwarder::Count(ConnectionId child, const ForwardedRequest& errand, int change) {
  Load& load = open_[child];
  const ForwardedRequest::Kind lane =
      errand.IsPetition() ? errand.kind : ForwardedRequest::Kind::kUnknown;
  const int of_kind = load.of_kind[lane] += change;
  const int of_account = load.of_account[{lane, errand.account}] += change;
  if (of_account == 0) load.of_account.erase({lane, errand.account});
  if (load.of_account.empty()) open_.erase(child);
  return errand.IsPetition()
             ? of_kind <= kMostPetitionsForOneChild && of_account <= kMostPetitionsForOneAccount
             : of_kind <= kMostForOneChild;
}

bool RequestForwarder::Affords(ConnectionId child, std::size_t reply_bytes) {
  if (reply_bytes < kLargeReplyBytes) return true;
  std::size_t& spent = spent_[child];
  return std::exchange(spent, spent + reply_bytes) < kLargeBytesEachSecond;
}

void RequestForwarder::OnErrand(ConnectionId child, Role role, ForwardedRequest errand,
                                Instant now) {
  if (now >= spent_until_) {
    spent_.clear();
    spent_until_ = now + 1s;
  }
  errand.account = errand.account.substr(0, kMaxAccountBytes);
  const bool is_crowded = !Count(child, errand, 1);
  Done done = [this, child,
               asked = ForwardedRequest{errand.number, errand.kind, "", errand.account}](
                  absl::StatusOr<std::string> response) {
    Count(child, asked, -1);
    if (asked.IsPetition() && response.ok() && !Affords(child, response->size())) {
      response = Crowded();
    }
    send_(child, TreeCodec::Encode(ForwardedReply{asked.number, std::move(response)}));
  };
  const bool is_for_anyone =
      errand.kind != ForwardedRequest::Kind::kApply &&
      errand.request.size() <= (errand.IsPetition() ? kMaxPetitionBytes : kMaxReadingBytes);
  if (errand.kind == ForwardedRequest::Kind::kUnknown) {
    done(absl::UnimplementedError("a node on the way to the coordinator has an older release"));
  } else if (!is_for_anyone && role != Role::kCandidate) {
    done(absl::PermissionDeniedError("an agent's credential may only read, relay and report"));
  } else if (is_crowded) {
    done(Crowded());
  } else {
    Run(std::move(errand), std::move(done), now);
  }
}

void RequestForwarder::OnReply(ForwardedReply reply) {
  if (const auto waiting = waiting_.extract(reply.number)) {
    waiting.mapped().done(std::move(reply.response));
  }
}

}  // namespace mapperd
