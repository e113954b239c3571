#include "core/tree/parent_connection.h"

#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr milliseconds kMinCoordinatorTimeout = 8s;  // Longer than an election.
constexpr milliseconds kMaxCoordinatorTimeout = 60s;
constexpr milliseconds kShortStay = 2s;

milliseconds Doubled(milliseconds first, std::size_t times, milliseconds limit) {
  return std::min(first * (1 << std::min<std::size_t>(times, 10)), limit);
}

}  // namespace

ParentConnection::ParentConnection(TreeIo& io, Role role, std::vector<std::string> candidates,
                                   Join join)
    : io_(io),
      role_(role),
      candidates_(std::move(candidates)),
      join_(join),
      random_(Raw(join.id)),
      next_candidate_(random_()),
      due_(candidates_.empty() ? tree::kNoTime : Instant()),
      coordinator_timeout_(kMinCoordinatorTimeout) {}

milliseconds ParentConnection::Jittered(milliseconds time) {
  return time / 2 + milliseconds(random_() % (time.count() / 2 + 1));
}

void ParentConnection::Stop() {
  if (connection_) io_.Close(*connection_);
  connection_.reset();
  join_reply_.reset();
  due_ = give_up_at_ = tree::kNoTime;
}

void ParentConnection::Leave(const std::string& why, Instant now) {
  if (connection_) {
    failed_address_ = address_;
    last_error_ = fmt::format("{}: {}", address_, why);
  }
  if (join_reply_) short_stays_ = now < joined_at_ + kShortStay ? short_stays_ + 1 : 0;
  failures_ = join_reply_ ? short_stays_ : connection_ ? failures_ + 1 : 0;
  Stop();
  if (candidates_.empty()) return;
  // The next candidate is tried at once, and a backoff follows only when all have failed. The
  // backoff is short on candidates, which are few, and long on agents, which are many.
  const bool has_tried_all = failures_ > 0 && failures_ % candidates_.size() == 0;
  const milliseconds limit = role_ == Role::kCandidate ? 500ms : 8s;
  due_ =
      now + (has_tried_all ? Jittered(Doubled(100ms, failures_ / candidates_.size(), limit)) : 0s);
}

void ParentConnection::OnMessage(Instant now) {
  if (join_reply_) due_ = now + tree::kParentTimeout;
}

void ParentConnection::OnJoinReply(JoinReply join_reply, Instant now) {
  if (!join_reply.protocols.Overlap(join_.protocols)) {
    return Leave(fmt::format("it speaks protocols {} to {}, and this node {} to {}",
                             join_reply.protocols.oldest, join_reply.protocols.newest,
                             join_.protocols.oldest, join_.protocols.newest),
                 now);
  }
  if (join_reply.depth >= tree::kMaxDepth) return Leave("it is too deep in the tree", now);
  if (join_reply.has_coordinator) coordinator_timeout_ = kMinCoordinatorTimeout;
  if (join_reply.has_coordinator || join_reply.depth > 0 || candidates_.size() == 1) {
    give_up_at_ = tree::kNoTime;
  } else if (give_up_at_ == tree::kNoTime) {
    give_up_at_ = now + coordinator_timeout_;
  }
  if (!join_reply_) joined_at_ = now;
  join_reply_ = std::move(join_reply);
  last_error_.clear();
  OnMessage(now);
}

void ParentConnection::OnRedirect(const std::string& address, Instant now) {
  if (join_reply_ || role_ == Role::kCandidate || ++redirects_ > tree::kMaxDepth) {
    return Leave("it has no place for this node", now);
  }
  io_.Close(*connection_);
  SendJoin(address, now);
}

void ParentConnection::SendJoin(std::string address, Instant now) {
  address_ = std::move(address);
  connection_ = io_.Dial(address_);
  io_.Send(*connection_, join_);
  // When a whole cluster boots, TLS handshakes queue up. A short timeout would only add retries to
  // that queue.
  due_ = now + Doubled(1s, failures_ / candidates_.size(), role_ == Role::kCandidate ? 2s : 16s);
}

void ParentConnection::Tick(std::uint32_t weight, Instant now) {
  if (now >= give_up_at_) {
    coordinator_timeout_ = std::min(2 * coordinator_timeout_, kMaxCoordinatorTimeout);
    Leave("it knows of no coordinator", now);
  }
  if (connection_ && now >= due_) Leave("it does not answer", now);
  if (connection_ || now < due_) return;
  join_.weight = weight;
  redirects_ = 0;
  SendJoin(candidates_[next_candidate_++ % candidates_.size()], now);
}

}  // namespace mapperd
