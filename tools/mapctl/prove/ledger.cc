#include "tools/mapctl/prove/ledger.h"

#include <algorithm>

namespace mapperd::prove {

void Ledger::Announce(Cookie cookie) { entries_[cookie].is_expected = true; }

void Ledger::Find(const Socket& socket) {
  entries_.try_emplace(socket.cookie);
  Update(socket, false);
}

void Ledger::Inherit(const Socket& socket, std::chrono::milliseconds age, bool is_shared) {
  // Both times are in coarse ticks. In a close call a shared socket's past is its other holder's,
  // and any other's is the job's.
  constexpr std::chrono::milliseconds kTicks{20};
  const bool is_older = socket.idle >= (is_shared ? age - kTicks : age + kTicks);
  entries_[socket.cookie] = {.foreign = is_older ? socket.sent : 0,
                             .before = socket.sent,
                             .is_expected = true,
                             .is_shared = is_shared};
  Update(socket, false);
}

void Ledger::Update(const Socket& socket, bool is_closed) {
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

bool Ledger::HasOpen() const {
  return std::ranges::any_of(entries_, [](const auto& item) { return !item.second.is_closed; });
}

void Ledger::Doubt() {
  for (auto& [cookie, entry] : entries_) entry.is_current = entry.is_closed;
}

bool Ledger::HasLost() const {
  return std::ranges::any_of(entries_, [](const auto& item) { return !item.second.is_current; });
}

bool Ledger::HasUnannounced() const {
  return std::ranges::any_of(entries_, [](const auto& item) { return !item.second.is_expected; });
}

void Ledger::Report(const std::function<std::optional<Network>(const Flow&)>& network,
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
