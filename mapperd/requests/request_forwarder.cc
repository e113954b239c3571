#include "mapperd/requests/request_forwarder.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

// Limits on one child's requests in progress. The limit for each account makes one user's calls
// wait, while other users' calls go through.
constexpr int kMaxApiRequests = 8;
constexpr int kMaxUserRequests = 512;
constexpr int kMaxUserRequestsPerAccount = 32;

// Only a candidate may send a larger request.
constexpr std::size_t kMaxApiRequestBytes = 1024;
constexpr std::size_t kMaxUserRequestBytes = 64 << 10;
constexpr std::size_t kMaxAccountBytes = 256;

// Replies share the connection with the map, and a node closes a connection that floods it.
constexpr std::size_t kLargeReplyBytes = 16 << 10;
constexpr std::size_t kMaxLargeReplyBytesPerSecond = 8 << 20;

constexpr Clock::duration kChangeTimeout = 10min;  // Enough for a rebalance of a large fabric.

absl::Status Overloaded() {
  return absl::ResourceExhaustedError("too many nodes are asking the coordinator; try again");
}

}  // namespace

void RequestForwarder::SendToParent(ForwardedRequest request, Done done) {
  if (!parent_) {
    return done(absl::UnavailableError(
        "only the coordinator can answer that, and none can be reached: see `mapctl status`"));
  }
  const bool is_change = request.kind == ForwardedRequest::Kind::kApply;
  const Clock::time_point deadline = Clock::now() + (is_change ? kChangeTimeout : timeout_);
  const std::uint64_t number = request.number = ++last_number_;
  pending_[number] = {std::move(done), loop_.At(deadline, [=, this] { Fail(number); }), is_change};
  send_(*parent_, TreeCodec::Encode(request));
}

void RequestForwarder::SetParent(std::optional<ConnectionId> parent) {
  if (std::exchange(parent_, parent) == parent) return;
  while (!pending_.empty()) Fail(pending_.begin()->first);
}

void RequestForwarder::Fail(std::uint64_t number) {
  std::string message = "the coordinator did not answer: see `mapctl status`";
  if (pending_.at(number).is_change)
    message += ". The change may still happen: see `mapctl history`";
  OnParentReply({number, absl::UnavailableError(message)});
}

void RequestForwarder::OnParentReply(ForwardedReply reply) {
  if (const auto pending = pending_.extract(reply.number)) {
    pending.mapped().done(std::move(reply.response));
  }
}

void RequestForwarder::OnChildRequest(ConnectionId child, Role role, ForwardedRequest request,
                                      Instant now) {
  if (now >= second_ends_at_) {
    large_reply_bytes_.clear();
    second_ends_at_ = now + 1s;
  }
  request.account = request.account.substr(0, kMaxAccountBytes);
  const bool is_within_quota = AddLoad(child, request, 1);
  Done done = [this, child,
               header = ForwardedRequest{request.number, request.kind, "", request.account}](
                  absl::StatusOr<std::string> response) {
    AddLoad(child, header, -1);
    if (header.IsUserRequest() && response.ok() && !AdmitReply(child, response->size())) {
      response = Overloaded();
    }
    send_(child, TreeCodec::Encode(ForwardedReply{header.number, std::move(response)}));
  };
  const bool needs_candidate =
      request.kind == ForwardedRequest::Kind::kApply ||
      request.request.size() >
          (request.IsUserRequest() ? kMaxUserRequestBytes : kMaxApiRequestBytes);
  if (request.kind == ForwardedRequest::Kind::kUnknown) {
    done(absl::UnimplementedError("a node on the way to the coordinator has an older release"));
  } else if (needs_candidate && role != Role::kCandidate) {
    done(absl::PermissionDeniedError("an agent's credential may only read, relay and report"));
  } else if (!is_within_quota) {
    done(Overloaded());
  } else {
    handler_(std::move(request), std::move(done));
  }
}

bool RequestForwarder::AddLoad(ConnectionId child, const ForwardedRequest& request, int change) {
  Load& load = loads_[child];
  const auto kind = request.IsUserRequest() ? request.kind : ForwardedRequest::Kind::kUnknown;
  const int of_kind = load.by_kind[kind] += change;
  const int of_account = load.by_account[{kind, request.account}] += change;
  if (of_account == 0) load.by_account.erase({kind, request.account});
  if (load.by_account.empty()) loads_.erase(child);
  if (!request.IsUserRequest()) return of_kind <= kMaxApiRequests;
  return of_kind <= kMaxUserRequests && of_account <= kMaxUserRequestsPerAccount;
}

bool RequestForwarder::AdmitReply(ConnectionId child, std::size_t bytes) {
  if (bytes < kLargeReplyBytes) return true;
  std::size_t& sent = large_reply_bytes_[child];
  return std::exchange(sent, sent + bytes) < kMaxLargeReplyBytesPerSecond;
}

}  // namespace mapperd::requests
