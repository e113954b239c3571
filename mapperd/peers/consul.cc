#include "mapperd/peers/consul.h"

#include "common/requests/message.h"

namespace mapperd::peers {

void Consul::OnOpen(ConnectionId link, const Identity& who, Clock::time_point now) {
  const std::size_t open = std::ranges::count_if(
      visits_, [&](const auto& visit) { return visit.second.origin == who.cluster; });
  if (open < kMostLinks) {
    visits_[link] = {who.cluster, now + kLongestLink};
    return;
  }
  line_.send(link, Encode(requests::Reply{requests::Code::kBusy, "the peer has too many links"}));
  line_.close(link);
}

void Consul::OnMessage(ConnectionId link, const std::string& bytes) {
  const auto visit = visits_.find(link);
  if (visit == visits_.end()) return;
  if (std::exchange(visit->second.is_waiting, true) || bytes.size() > kMostRequestBytes) {
    return Dismiss(link);
  }
  serve_(link, visit->second.origin, bytes);
}

void Consul::Reply(ConnectionId link, std::string bytes) {
  const auto visit = visits_.find(link);
  if (visit == visits_.end()) return;
  visit->second.is_waiting = false;
  visit->second.sent += bytes.size();
  line_.send(link, std::move(bytes));
  if (visit->second.sent >= kMostReplyBytes) Dismiss(link);
}

void Consul::Dismiss(ConnectionId link) {
  visits_.erase(link);
  line_.close(link);
}

Clock::time_point Consul::Tick(Clock::time_point now) {
  Clock::time_point due = kNever;
  for (auto next = visits_.begin(); next != visits_.end();) {
    const auto& [link, visit] = *next++;
    if (visit.ends_at <= now) {
      Dismiss(link);
    } else {
      due = std::min(due, visit.ends_at);
    }
  }
  return due;
}

}  // namespace mapperd::peers
