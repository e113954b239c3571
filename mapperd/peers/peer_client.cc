#include "mapperd/peers/peer_client.h"

#include "common/requests/message.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd::peers {

void PeerClient::Ask(std::string request, Done done, Clock::time_point now) {
  if (requests_.size() >= kMaxRequests) {
    return done(absl::ResourceExhaustedError(
        fmt::format("{} requests already wait for peer {}", kMaxRequests, peer_.name)));
  }
  requests_.push_back({std::move(request), std::move(done), now + kTimeout});
}

void PeerClient::OnOpen(ConnectionId connection, const Identity& identity) {
  const auto found = connections_.find(connection);
  if (found == connections_.end()) return;
  if (identity.cluster == peer_.name) {
    return transport_.send(connection, found->second.request->bytes);
  }
  OnClose(connection,
          absl::PermissionDeniedError("that is a candidate of peer " + identity.cluster));
}

void PeerClient::OnMessage(ConnectionId connection, const std::string& bytes) {
  const auto found = connections_.find(connection);
  if (found == connections_.end()) return;
  const std::optional<requests::Reply> reply = requests::DecodeReply(bytes);
  if (!reply || !found->second.request) {
    return OnClose(connection, absl::UnavailableError("its reply is malformed"));
  }
  // A candidate that has lost its coordinator must not hide the candidates that have not.
  if (reply->code == requests::Code::kUnavailable) {
    return OnClose(connection, absl::UnavailableError(Printable(reply->body.substr(0, 200))));
  }
  preferred_candidate_ = found->second.candidate;
  Finish(*std::exchange(found->second.request, nullptr), bytes);
}

void PeerClient::OnClose(ConnectionId connection, const absl::Status& why) {
  const auto closed = connections_.extract(connection);
  if (!closed) return;
  transport_.close(connection);
  Request* request = closed.mapped().request;
  if (!request) return;
  request->next_attempt_at = {};
  if (absl::IsPermissionDenied(request->error)) return;
  request->error = {
      absl::IsPermissionDenied(why) ? why.code() : absl::StatusCode::kUnavailable,
      fmt::format("peer {} at {}: {}", peer_.name, peer_.candidates[closed.mapped().candidate],
                  std::string(why.message()))};
}

void PeerClient::Attempt(Request& request, Clock::time_point now) {
  request.next_attempt_at = now + kHedgeDelay;
  if (!std::exchange(request.has_started, true)) {
    request.first_candidate = preferred_candidate_;
    for (auto& [id, connection] : connections_) {
      if (connection.request) continue;
      connection.request = &request;
      return transport_.send(id, request.bytes);
    }
  }
  const std::size_t next = (request.first_candidate + request.dialed++) % peer_.candidates.size();
  connections_[transport_.dial(peer_.candidates[next])] = {next, now + kReuseTime, &request};
}

void PeerClient::Finish(Request& request, absl::StatusOr<std::string> result) {
  CloseIf([&](const Connection& connection) { return connection.request == &request; });
  if (!result.ok() && request.dialed > 0) {
    preferred_candidate_ = (request.first_candidate + request.dialed) % peer_.candidates.size();
  }
  last_status_ = result.status();
  const Done done = std::move(request.done);
  requests_.remove_if([&](const Request& other) { return &other == &request; });
  done(std::move(result));
}

void PeerClient::CloseIf(const std::function<bool(const Connection&)>& condition) {
  std::erase_if(connections_, [&](const auto& entry) {
    if (!condition(entry.second)) return false;
    transport_.close(entry.first);
    return true;
  });
}

Clock::time_point PeerClient::Tick(Clock::time_point now) {
  CloseIf([&](const Connection& idle) { return !idle.request && idle.reusable_until <= now; });
  Clock::time_point due = kNever;
  std::size_t position = 0;
  for (auto next = requests_.begin(); next != requests_.end();) {
    Request& request = *next++;
    const auto can_dial = [&] { return request.dialed < peer_.candidates.size(); };
    const auto carries_it = [&](const auto& entry) { return entry.second.request == &request; };
    if (now >= request.deadline ||
        (!can_dial() && std::ranges::none_of(connections_, carries_it))) {
      request.error.Update(absl::UnavailableError("peer " + peer_.name + " does not answer"));
      Finish(request, request.error);
      continue;
    }
    due = std::min(due, request.deadline);
    if (position++ >= kMaxInFlight) continue;
    if (can_dial() && now >= request.next_attempt_at) Attempt(request, now);
    if (can_dial()) due = std::min(due, request.next_attempt_at);
  }
  for (const auto& [id, connection] : connections_) {
    if (!connection.request) due = std::min(due, connection.reusable_until);
  }
  return due;
}

}  // namespace mapperd::peers
