#include "core/routing/holds.h"

namespace mapperd {
namespace {

PortState LinkState(const Fabric& fabric, const Port& port) {
  return port.peer ? std::min(port.state, fabric.Find(*port.peer)->state) : PortState::kDown;
}

}  // namespace

HoldDown::HoldDown(std::chrono::milliseconds hold_down, const std::vector<Hold>& stored)
    : hold_down_(hold_down) {
  for (const Hold& hold : stored) links_[hold.link] = {hold.strikes, hold.held};
}

std::chrono::milliseconds HoldDown::TrialOf(const Health& health) const {
  return hold_down_ * (1 << std::clamp(health.strikes - 1, 0, kMostDoublings));
}

void HoldDown::Step(const Fabric& before, const Fabric& after, Instant now) {
  std::set<PortId> failed;
  for (const Guid guid : after.switches()) {
    const Node& node = *after.Find(guid);
    const Node* old = before.Find(guid);
    for (std::size_t i = 1; old && i < std::min(node.ports.size(), old->ports.size()); ++i) {
      const Port& port = node.ports[i];
      const Port& was = old->ports[i];
      // On its way up a link passes through Init and Armed; any step back is a failure. So is the
      // move of a cable, which may have been too quick to be seen down.
      if (port.peer && was.peer && (port.state < was.state || port.peer != was.peer) &&
          after.RowOf(port.peer->node)) {
        failed.insert(std::min(PortId{guid, static_cast<PortNum>(i)}, *port.peer));
      }
    }
  }
  std::erase_if(links_, [&](const auto& entry) {
    const auto& [link, health] = entry;
    const Port* port = after.Find(link);
    const bool forgiven = !health.held && health.active_since &&
                          now - *health.active_since >= (1 + kProbation) * TrialOf(health);
    return forgiven || !port || !port->peer || *port->peer < link;
  });
  for (const PortId& link : failed) links_[link] = {.strikes = links_[link].strikes + 1};
  for (auto& [link, health] : links_) {
    if (LinkState(after, *after.Find(link)) != PortState::kActive) continue;
    health.active_since = health.active_since.value_or(now);
    if (now - *health.active_since >= TrialOf(health)) health.held = false;
  }
}

std::vector<Hold> HoldDown::holds() const {
  std::vector<Hold> holds;
  holds.reserve(links_.size());
  for (const auto& [link, health] : links_) holds.push_back({link, health.strikes, health.held});
  return holds;
}

std::optional<HoldDown::Instant> HoldDown::NextRelease() const {
  std::optional<Instant> next;
  for (const auto& [link, health] : links_) {
    if (!health.held || !health.active_since) continue;
    const Instant release = *health.active_since + TrialOf(health);
    next = std::min(release, next.value_or(release));
  }
  return next;
}

}  // namespace mapperd
