#include "core/routing/hold_down.h"

namespace mapperd {

HoldDown::HoldDown(std::chrono::milliseconds hold_down, const std::vector<Hold>& stored)
    : hold_down_(hold_down) {
  for (const Hold& hold : stored) links_[hold.link] = {hold.strikes, hold.held};
}

std::chrono::milliseconds HoldDown::HoldDownOf(const LinkRecord& record) const {
  return hold_down_ * (1 << std::clamp(record.strikes - 1, 0, kMaxDoublings));
}

void HoldDown::Step(const Fabric& before, const Fabric& after, Instant now) {
  std::set<PortId> failed;
  for (const Guid guid : after.switches()) {
    const Node& node = *after.Find(guid);
    const Node* old = before.Find(guid);
    for (std::size_t i = 1; old && i < std::min(node.ports.size(), old->ports.size()); ++i) {
      const Port& port = node.ports[i];
      const Port& was = old->ports[i];
      // A link that comes up passes through Init and Armed to Active. Any step back is a failure.
      // So is a moved cable, whose link may have been down too briefly to be seen.
      if (port.peer && was.peer && (port.state < was.state || port.peer != was.peer) &&
          after.RowOf(port.peer->node)) {
        failed.insert(std::min(PortId{guid, static_cast<PortNum>(i)}, *port.peer));
      }
    }
  }
  std::erase_if(links_, [&](const auto& entry) {
    const auto& [link, record] = entry;
    const Port* port = after.Find(link);
    const bool is_forgotten =
        !record.held && record.active_since &&
        now - *record.active_since >= (1 + kHoldDownsToForget) * HoldDownOf(record);
    return is_forgotten || !port || !port->peer || *port->peer < link;
  });
  for (const PortId& link : failed) links_[link] = {.strikes = links_[link].strikes + 1};
  for (auto& [link, record] : links_) {
    if (LinkStateAt(after, *after.Find(link)) != PortState::kActive) continue;
    record.active_since = record.active_since.value_or(now);
    if (now - *record.active_since >= HoldDownOf(record)) record.held = false;
  }
}

std::vector<Hold> HoldDown::holds() const {
  std::vector<Hold> holds;
  holds.reserve(links_.size());
  for (const auto& [link, record] : links_) holds.push_back({link, record.strikes, record.held});
  return holds;
}

std::optional<HoldDown::Instant> HoldDown::NextRelease() const {
  std::optional<Instant> next;
  for (const auto& [link, record] : links_) {
    if (!record.held || !record.active_since) continue;
    const Instant release = *record.active_since + HoldDownOf(record);
    next = std::min(release, next.value_or(release));
  }
  return next;
}

}  // namespace mapperd
