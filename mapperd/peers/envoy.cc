#include "mapperd/peers/envoy.h"

#include "common/requests/message.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd::peers {

void Envoy::Ask(std::string request, requests::Embassy::Done done, Clock::time_point now) {
  if (requests_.size() >= kMostRequests) {
    return done(absl::ResourceExhaustedError(
        fmt::format("{} requests already wait for peer {}", kMostRequests, peer_.name)));
  }
  requests_.push_back({std::move(request), std::move(done), now + kPatience});
}

void Envoy::OnOpen(ConnectionId link, const Identity& who) {
  const auto call = calls_.find(link);
  if (call == calls_.end()) return;
  if (who.cluster != peer_.name) {
    return Fail(link, absl::PermissionDeniedError("that is a candidate of peer " + who.cluster));
  }
  line_.send(link, call->second.request->bytes);
}

void Envoy::OnMessage(ConnectionId link, const std::string& bytes) {
  const auto found = calls_.find(link);
  if (found == calls_.end()) return;
  Call& call = found->second;
  const std::optional<requests::Reply> reply = requests::DecodeReply(bytes);
  if (!reply || !call.request) return Fail(link, absl::UnavailableError("its reply is malformed"));
  // A candidate that has lost its coordinator must not hide those that have not.
  if (reply->code == requests::Code::kUnavailable) {
    return Fail(link, absl::UnavailableError(Printable(reply->body.substr(0, 200))));
  }
  preferred_ = call.candidate;
  End(*std::exchange(call.request, nullptr), bytes);
}

void Envoy::OnClose(ConnectionId link, const absl::Status& why) {
  if (calls_.contains(link)) Fail(link, why);
}

void Envoy::Fail(ConnectionId link, const absl::Status& why) {
  const Call call = calls_.extract(link).mapped();
  line_.close(link);
  if (!call.request) return;
  call.request->next_try_at = {};
  if (absl::IsPermissionDenied(call.request->failure)) return;
  const bool is_refusal = absl::IsPermissionDenied(why);
  call.request->failure = {
      is_refusal ? why.code() : absl::StatusCode::kUnavailable,
      fmt::format("peer {} at {}: {}", peer_.name, peer_.candidates[call.candidate],
                  std::string(why.message()))};
}

void Envoy::Try(Request& request, Clock::time_point now) {
  request.next_try_at = now + kHeadStart;
  if (!std::exchange(request.has_started, true)) {
    request.first = preferred_;
    for (auto& [link, call] : calls_) {
      if (call.request) continue;
      call.request = &request;
      return line_.send(link, request.bytes);
    }
  }
  const std::size_t candidate = (request.first + request.dialed++) % peer_.candidates.size();
  calls_[line_.dial(peer_.candidates[candidate])] = {candidate, now + kReuse, &request};
}

void Envoy::End(Request& request, absl::StatusOr<std::string> result) {
  HangUpIf([&](const Call& call) { return call.request == &request; });
  if (!result.ok() && request.dialed > 0) {
    preferred_ = (request.first + request.dialed) % peer_.candidates.size();
  }
  trouble_ = result.status();
  const requests::Embassy::Done done = std::move(request.done);
  requests_.remove_if([&](const Request& one) { return &one == &request; });
  done(std::move(result));
}

void Envoy::HangUpIf(const std::function<bool(const Call&)>& condition) {
  std::erase_if(calls_, [&](const auto& entry) {
    if (!condition(entry.second)) return false;
    line_.close(entry.first);
    return true;
  });
}

Clock::time_point Envoy::Tick(Clock::time_point now) {
  HangUpIf([&](const Call& call) { return !call.request && call.retires_at <= now; });
  Clock::time_point due = kNever;
  std::size_t ahead = 0;
  for (auto next = requests_.begin(); next != requests_.end();) {
    Request& request = *next++;
    const auto can_dial = [&] { return request.dialed < peer_.candidates.size(); };
    const auto is_on_it = [&](const auto& entry) { return entry.second.request == &request; };
    if (now >= request.ends_at || (!can_dial() && std::ranges::none_of(calls_, is_on_it))) {
      End(request, !request.failure.ok() ? request.failure
                                         : absl::UnavailableError(
                                               fmt::format("peer {} does not answer", peer_.name)));
      continue;
    }
    due = std::min(due, request.ends_at);
    if (ahead++ >= kMostUnderWay) continue;
    if (can_dial() && now >= request.next_try_at) Try(request, now);
    if (can_dial()) due = std::min(due, request.next_try_at);
  }
  for (const auto& [link, call] : calls_) {
    if (!call.request) due = std::min(due, call.retires_at);
  }
  return due;
}

}  // namespace mapperd::peers
