#include "mapperd/requests/request_router.h"

#include <future>

#include "absl/strings/match.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/peers/answers.h"

namespace mapperd::requests {
namespace {

// Beyond this, the agent's thread waits for the loop. TreeTransport then sees which child floods
// it, and closes that connection.
constexpr std::size_t kMaxChildBytesPosted = 4 << 20;
constexpr std::size_t kBytesPerTask = 256;  // So that empty requests count too.

Reply ReplyOfCoordinator(const absl::StatusOr<std::string>& bytes) {
  if (bytes.ok()) {
    return DecodeReply(*bytes).value_or(Reply{Code::kUnavailable, "the answer cannot be read"});
  }
  return {absl::IsResourceExhausted(bytes.status()) ? Code::kBusy : Code::kUnavailable,
          std::string(bytes.status().message())};
}

Code CodeOfPeerError(const absl::Status& status) {
  if (absl::IsNotFound(status)) return Code::kUnknownCluster;
  if (absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status)) return Code::kNotPeer;
  return absl::IsResourceExhausted(status) ? Code::kBusy : Code::kPeerDown;
}

Reply ReplyOfPeer(const std::string& cluster, const absl::StatusOr<std::string>& bytes) {
  if (!bytes.ok()) return {CodeOfPeerError(bytes.status()), std::string(bytes.status().message())};
  Reply reply = DecodeReply(*bytes).value_or(Reply{Code::kUnavailable, "its reply cannot be read"});
  if (reply.code != Code::kUnavailable) return reply;
  return {Code::kPeerDown, fmt::format("cluster {}: {}", cluster, reply.body)};
}

}  // namespace

RequestRouter::RequestRouter(Parts parts)
    : parts_(std::move(parts)),
      forwarder_(parts_.loop, parts_.send_to_node, std::bind_front(&RequestRouter::Route, this),
                 parts_.parent_timeout) {}

absl::Status RequestRouter::Listen() {
  const Settings& settings = parts_.settings;
  local_names_.emplace(LocalNameRegistry::Parts{parts_.loop, settings.run_dir, settings.host_name,
                                                std::bind_front(&RequestRouter::Submit, this),
                                                parts_.report_names});
  ASSIGN_OR_RETURN(socket_,
                   RequestSocket::Start(parts_.loop, settings.run_dir / kSocket,
                                        std::bind_front(&RequestRouter::OnLocalRequest, this),
                                        parts_.look_up_user));
  return absl::OkStatus();
}

void RequestRouter::Stop() {
  socket_.reset();
  parts_.loop.Call([&] {
    is_stopped_ = true;
    tasks_.Cancel();
    forwarder_.SetParent(std::nullopt);
  });
  local_names_.reset();
  api_reads_.reset();
  api_changes_.reset();
  listings_.reset();
}

// Every candidate has the store, and so the history. Only the coordinator has the rest.
bool RequestRouter::CanAnswer(const ForwardedRequest& request) const {
  return directory_ ||
         (request.kind == ForwardedRequest::Kind::kHistory && parts_.role == Role::kCandidate);
}

void RequestRouter::Route(ForwardedRequest request, Done done) {
  if (!CanAnswer(request)) return forwarder_.SendToParent(std::move(request), std::move(done));

  if (request.IsUserRequest()) {
    if (const auto reply = RouteAtCoordinator(request.request, done)) done(Encode(*reply));
    return;
  }
  TaskQueue& queue = request.kind == ForwardedRequest::Kind::kApply ? *api_changes_ : *api_reads_;
  if (!AnswerLater(queue, /*user=*/0, std::bind_front(parts_.answer_api, request), done)) {
    done(absl::ResourceExhaustedError("the coordinator has too many requests; try again"));
  }
}

std::optional<Reply> RequestRouter::RouteAtCoordinator(const std::string& bytes, const Done& done) {
  const std::optional<UserRequest> request = DecodeUserRequest(bytes);
  if (!request) return MalformedRequest();
  const bool is_for_peer = IsForPeer(request->request);
  const bool is_from_peer = !request->origin.empty();
  if ((is_for_peer || is_from_peer) && !IsReadOnly(request->request.kind)) {
    return Reply{Code::kInvalid, "one cluster can change nothing in another"};
  }
  if (!is_for_peer) return AnswerHere(*request, done);
  if (is_from_peer) {
    return Reply{Code::kUnknownCluster, "the peer's address leads to cluster " +
                                            parts_.settings.cluster +
                                            ", which passes no request on"};
  }
  const std::string& cluster = request->request.cluster;
  parts_.ask_peer(cluster, Encode(*request), [tasks = tasks_, cluster, done](const auto& result) {
    tasks.Post(std::bind_front(done, Encode(ReplyOfPeer(cluster, result))));
  });
  return std::nullopt;
}

std::optional<Reply> RequestRouter::AnswerHere(const UserRequest& request, const Done& done) {
  std::function<Reply()> list;
  switch (request.request.kind) {
    case Kind::kClaim:
    case Kind::kRelease:
    case Kind::kLookUp:
      return directory_->Answer(request, Clock::now(), WallTime());
    case Kind::kPeers:
      if (request.origin.empty()) return peers::AnswerPeers(parts_.settings.peers);
      return Reply{Code::kInvalid, "a peer may not list the peers"};
    case Kind::kNames: {
      const auto snapshot = directory_->Snapshot(Clock::now());
      if (!snapshot) return StillRebuilding();
      list = [=] { return ListNames(*snapshot, request); };
      break;
    }
    case Kind::kHosts:
      list = std::bind_front(peers::AnswerHosts, parts_.settings.run_dir, request.request.body);
      break;
    default:
      return Reply{Code::kUnsupported, "the coordinator has an older release"};
  }
  const auto account = static_cast<uid_t>(std::hash<std::string>()(request.Account()));
  if (AnswerLater(*listings_, account, [list] { return Encode(list()); }, done))
    return std::nullopt;
  return Reply{Code::kBusy, "the coordinator has too many requests"};
}

bool RequestRouter::AnswerLater(TaskQueue& queue, uid_t user,
                                std::function<absl::StatusOr<std::string>()> answer,
                                const Done& done) {
  return queue.Add(
      [this, answer = std::move(answer), done] { tasks_.Post(std::bind_front(done, answer())); },
      user);
}

bool RequestRouter::IsForPeer(const Request& request) const {
  return !request.cluster.empty() &&
         !absl::EqualsIgnoreCase(request.cluster, parts_.settings.cluster);
}

void RequestRouter::Submit(const UserRequest& request, std::function<void(const Reply&)> done) {
  const ForwardedRequest encoded{.kind = IsForPeer(request.request)
                                             ? ForwardedRequest::Kind::kForPeer
                                             : ForwardedRequest::Kind::kRequest,
                                 .request = Encode(request),
                                 .account = request.Account()};
  tasks_.Post([this, encoded, done = std::move(done)] {
    Route(encoded, [done](const auto& bytes) { done(ReplyOfCoordinator(bytes)); });
  });
}

absl::StatusOr<std::string> RequestRouter::Ask(ForwardedRequest request) {
  bool is_here = false;
  parts_.loop.Call([&] { is_here = !is_stopped_ && CanAnswer(request); });
  if (is_here) return parts_.answer_api(request);

  auto promise = std::make_shared<std::promise<absl::StatusOr<std::string>>>();
  auto reply = promise->get_future();
  tasks_.Post([this, request = std::move(request), promise = std::move(promise)] {
    Route(request, [promise](auto bytes) { promise->set_value(std::move(bytes)); });
  });
  try {
    return reply.get();
  } catch (const std::future_error&) {  // The task was dropped.
    return absl::UnavailableError("the daemon is stopping");
  }
}

void RequestRouter::OnLocalRequest(UserRequest request, const RequestSocket::Respond& respond) {
  const Kind kind = request.request.kind;
  if (IsReadOnly(kind)) {
    Submit(request, [respond](const Reply& reply) { respond(reply, Descriptor()); });
  } else if ((kind == Kind::kPublish || kind == Kind::kWithdraw) &&
             request.request.cluster.empty()) {
    local_names_->Change(std::move(request), respond);
  } else {
    respond(MalformedRequest(), Descriptor());
  }
}

void RequestRouter::OnPeerRequest(const std::string& origin, const std::string& bytes,
                                  std::function<void(std::string)> reply) {
  std::optional<UserRequest> request = DecodeUserRequest(bytes);
  if (!request || origin.empty() || request->request.body.size() > kMaxRequestBytes) {
    return tasks_.Post(std::bind_front(std::move(reply), Encode(MalformedRequest())));
  }
  request->origin = origin;
  Submit(*request, [reply = std::move(reply)](const Reply& answer) { reply(Encode(answer)); });
}

void RequestRouter::OnChildRequest(ConnectionId child, Role role, ForwardedRequest request) {
  const std::size_t bytes = request.request.size() + request.account.size() + kBytesPerTask;
  const bool is_behind = (child_bytes_posted_ += bytes) > kMaxChildBytesPosted;
  tasks_.Post([=, this, request = std::move(request)] {
    child_bytes_posted_ -= bytes;
    forwarder_.OnChildRequest(child, role, request, Clock::now());
  });
  if (is_behind) parts_.loop.Call([] {});
}

void RequestRouter::OnParentReply(ForwardedReply reply) {
  tasks_.Post([this, reply = std::move(reply)] { forwarder_.OnParentReply(reply); });
}

void RequestRouter::SetParent(std::optional<ConnectionId> parent) {
  tasks_.Post([=, this] { forwarder_.SetParent(parent); });
}

void RequestRouter::SetLeading(bool is_leading) {
  tasks_.Post([=, this] {
    if (!is_leading) return directory_.reset();
    const bool is_alone = parts_.settings.credential.empty();  // Then it awaits no node's report.
    if (!directory_) directory_.emplace(is_alone ? Instant() : Clock::now() + kRebuildTime);
  });
}

void RequestRouter::OnReportedNames(std::vector<Bytes> reports) {
  tasks_.Post([this, reports = std::move(reports)] {
    if (directory_) directory_->OnReports(reports, Clock::now());
  });
}

}  // namespace mapperd::requests
