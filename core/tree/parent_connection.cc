#include "core/tree/parent_connection.h"

#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr milliseconds kLeastPatience = 8s;  // Longer than an election.
constexpr milliseconds kMostPatience = 60s;
constexpr milliseconds kShortStay = 2s;

milliseconds Doubled(milliseconds first, std::size_t times, milliseconds most) {
  return std::min(first * (1 << std::min<std::size_t>(times, 10)), most);
}

}  // namespace

ParentConnection::ParentConnection(TreeIo& world, Role role, std::vector<std::string> candidates,
                                   Join hello)
    : io_(world),
      role_(role),
      candidates_(std::move(candidates)),
      hello_(hello),
      random_(Raw(hello.id)),
      next_candidate_(random_()),
      due_(candidates_.empty() ? tree::kNoTime : Instant()),
      patience_(kLeastPatience) {}

milliseconds ParentConnection::Jittered(milliseconds time) {
  return time / 2 + milliseconds(random_() % (time.count() / 2 + 1));
}

void ParentConnection::Rest() {
  if (link_) io_.Close(*link_);
  link_.reset();
  place_.reset();
  due_ = restless_at_ = tree::kNoTime;
}

void ParentConnection::Leave(const std::string& why, Instant now) {
  if (link_) {
    failed_address_ = address_;
    trouble_ = fmt::format("{}: {}", address_, why);
  }
  if (place_) short_stays_ = now < placed_at_ + kShortStay ? short_stays_ + 1 : 0;
  failures_ = place_ ? short_stays_ : link_ ? failures_ + 1 : 0;
  Rest();
  if (candidates_.empty()) return;
  // Each candidate is tried at once. Then comes a pause, which is short only for the few that lead.
  const bool has_tried_all = failures_ > 0 && failures_ % candidates_.size() == 0;
  const milliseconds most = role_ == Role::kCandidate ? 500ms : 8s;
  due_ =
      now + (has_tried_all ? Jittered(Doubled(100ms, failures_ / candidates_.size(), most)) : 0s);
}

void ParentConnection::OnHeard(Instant now) {
  if (place_) due_ = now + tree::kSilentParent;
}

void ParentConnection::OnPlace(JoinReply place, Instant now) {
  if (!place.protocols.Overlap(hello_.protocols)) {
    return Leave(
        fmt::format("it speaks protocols {} to {}, and this node {} to {}", place.protocols.oldest,
                    place.protocols.newest, hello_.protocols.oldest, hello_.protocols.newest),
        now);
  }
  if (place.depth >= tree::kMaxDepth) return Leave("it is too deep in the tree", now);
  if (place.is_led) patience_ = kLeastPatience;
  if (place.is_led || place.depth > 0 || candidates_.size() == 1) {
    restless_at_ = tree::kNoTime;
  } else if (restless_at_ == tree::kNoTime) {
    restless_at_ = now + patience_;
  }
  if (!place_) placed_at_ = now;
  place_ = std::move(place);
  trouble_.clear();
  OnHeard(now);
}

void ParentConnection::OnRedirect(const std::string& address, Instant now) {
  if (place_ || role_ == Role::kCandidate || ++redirects_ > tree::kMaxDepth) {
    return Leave("it has no place for this node", now);
  }
  io_.Close(*link_);
  Ask(address, now);
}

void ParentConnection::Ask(std::string address, Instant now) {
  address_ = std::move(address);
  link_ = io_.Dial(address_);
  io_.Send(*link_, hello_);
  // When all boot together handshakes queue, and giving up early would only lengthen the queue.
  due_ = now + Doubled(1s, failures_ / candidates_.size(), role_ == Role::kCandidate ? 2s : 16s);
}

void ParentConnection::Tick(std::uint32_t weight, Instant now) {
  if (now >= restless_at_) {
    patience_ = std::min(2 * patience_, kMostPatience);
    Leave("it knows of no coordinator", now);
  }
  if (link_ && now >= due_) Leave("it does not answer", now);
  if (link_ || now < due_) return;
  hello_.weight = weight;
  redirects_ = 0;
  Ask(candidates_[next_candidate_++ % candidates_.size()], now);
}

}  // namespace mapperd
