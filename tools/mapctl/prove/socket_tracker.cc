#include "tools/mapctl/prove/socket_tracker.h"

#include <algorithm>

namespace mapperd::prove {

void SocketTracker::Announce(Cookie cookie) { entries_[cookie].is_expected = true; }

void SocketTracker::Find(const Socket& socket) {
  entries_.try_emplace(socket.cookie);
  Update(socket, false);
}

void SocketTracker::Inherit(const Socket& socket, std::chrono::milliseconds age, bool is_shared) {
  // Bytes that were last sent before the job began are not the job's. Both times are in coarse
  // ticks. In a close call, a shared socket's earlier bytes go to its other holder, and any other
  // socket's go to the job.
  constexpr std::chrono::milliseconds kTicks{20};
  const bool is_older = socket.idle >= (is_shared ? age - kTicks : age + kTicks);
  entries_[socket.cookie] = {.foreign = is_older ? socket.sent : 0,
                             .before = socket.sent,
                             .is_expected = true,
                             .is_shared = is_shared};
  Update(socket, false);
}

void SocketTracker::Update(const Socket& socket, bool is_closed) {
  const auto found = entries_.find(socket.cookie);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  if (socket.sent > entry.sent) {
    entry.sent = socket.sent;
    entry.flow = socket.flow;
  }
  entry.is_closed = entry.is_closed || is_closed;
  entry.is_current = true;
}

bool SocketTracker::HasOpen() const {
  return std::ranges::any_of(entries_, [](const auto& item) { return !item.second.is_closed; });
}

void SocketTracker::MarkOpenStale() {
  for (auto& [cookie, entry] : entries_) entry.is_current = entry.is_closed;
}

bool SocketTracker::HasLost() const {
  return std::ranges::any_of(entries_, [](const auto& item) { return !item.second.is_current; });
}

bool SocketTracker::HasUnannounced() const {
  return std::ranges::any_of(entries_, [](const auto& item) { return !item.second.is_expected; });
}

void SocketTracker::Report(const std::function<std::optional<Network>(const Flow&)>& network,
                           Evidence& evidence) const {
  for (const auto& [cookie, entry] : entries_) {
    if (entry.sent == entry.foreign) continue;
    const std::optional<Network> used = network(entry.flow);
    if (!used) continue;
    (entry.is_shared ? evidence.shared : evidence.own)[*used] += entry.sent - entry.before;
    (entry.is_shared ? evidence.shared_before : evidence.own_before)[*used] +=
        entry.before - entry.foreign;
    if (entry.is_shared) evidence.notes.insert("a socket is also held outside the job");
  }
}

}  // namespace mapperd::prove
