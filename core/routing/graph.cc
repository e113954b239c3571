#include "core/routing/graph.h"

namespace mapperd::routing {

Graph::Graph(const Fabric& fabric) : hosts_(fabric.switches().size()) {
  for (Row row = 0; row < rows(); ++row) {
    // One spare channel on each switch stands for all the port numbers that no switch has.
    stride_ = std::max<std::uint32_t>(stride_, fabric.SwitchAt(row).ports.size() + 1);
  }
  const std::size_t count = std::size_t{rows()} * stride_;
  usability_.assign(count, Usability::kNone);
  active_.resize(count);
  to_.resize(count);
  back_.resize(count);
  std::vector<std::uint32_t> rates(count);
  for (Row row = 0; row < rows(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    first_cable_.push_back(cables_.size());
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      const auto peer = port.peer ? fabric.RowOf(port.peer->node) : std::nullopt;
      if (!peer || *peer == row) continue;  // A loopback cable leads nowhere.
      const Channel channel = At(row, static_cast<PortNum>(number));
      usability_[channel] = port.LinkIsUp() ? Usability::kGood : Usability::kDown;
      active_[channel] = port.state == PortState::kActive;
      to_[channel] = *peer;
      back_[channel] = At(*peer, port.peer->port);
      rates[channel] = MegabitsPerSecond(port);
      cables_.push_back(channel);
    }
    std::ranges::sort(std::span(cables_).subspan(first_cable_.back()), {}, [&](Channel channel) {
      return std::pair(to_[channel], std::min(channel, back_[channel]));
    });
  }
  first_cable_.push_back(cables_.size());

  // If the two ends disagree, the worse one decides. An unknown rate counts as the fastest, since
  // it is probably a new speed.
  const std::uint32_t fastest = rates.empty() ? 0 : std::ranges::max(rates);
  weight_.assign(count, kFastest);
  for (const Channel channel : cables_) {
    const Channel back = back_[channel];
    usability_[channel] = std::max(usability_[channel], usability_[back]);
    active_[channel] &= active_[back];
    const std::uint32_t rate = std::min(rates[channel], rates[back]);
    if (rate != 0 && rate != fastest) weight_[channel] = std::uint64_t{kFastest} * fastest / rate;
  }
  for (const EndPort& end : fabric.end_ports()) {
    if (end.row && end.role == EndPort::Role::kHost) ++hosts_[*end.row];
  }
}

Graph::Graph(const Map& map) : Graph(map.fabric) {
  for (const Channel channel : cables_) {
    if (!IsActive(channel))
      usability_[channel] = std::max(usability_[channel], Usability::kLastResort);
  }
  for (const Hold& hold : map.holds) {
    if (hold.held) Demote(map.fabric, hold.link, Usability::kInHoldDown);
  }
  for (const PortId& link : map.unhealthy_links) Demote(map.fabric, link, Usability::kDrained);
  for (const PortId& link : map.policy.drained_links) Demote(map.fabric, link, Usability::kDrained);
  for (const Guid node : map.policy.drained_nodes) {
    const auto row = map.fabric.RowOf(node);
    if (!row) continue;
    for (const Channel channel : Cables(*row)) Demote(channel, Usability::kDrained);
  }
}

void Graph::Demote(const Fabric& fabric, PortId end, Usability usability) {
  if (const auto row = fabric.RowOf(end.node)) Demote(At(*row, end.port), usability);
}

void Graph::Demote(Channel channel, Usability usability) {
  if (usability_[channel] < usability) usability_[channel] = usability_[back_[channel]] = usability;
}

std::vector<Row> Graph::Components(Usability worst) const {
  std::vector<Row> label(rows(), rows());
  std::vector<Row> stack;
  for (Row least = 0; least < rows(); ++least) {
    if (label[least] != rows()) continue;
    label[least] = least;
    for (stack = {least}; !stack.empty();) {
      const Row row = stack.back();
      stack.pop_back();
      for (const Channel channel : Cables(row)) {
        if (usability(channel) > worst || label[To(channel)] == least) continue;
        label[To(channel)] = least;
        stack.push_back(To(channel));
      }
    }
  }
  return label;
}

std::vector<Target> TargetsOf(const Fabric& fabric, std::span<const Destination> destinations) {
  std::vector<Target> targets;
  targets.reserve(destinations.size());
  auto end = fabric.end_ports().begin();
  for (const Destination& destination : destinations) {
    while (end->guid != destination.port) ++end;
    targets.push_back({*end->row, end->switch_port, end->role == EndPort::Role::kHost});
  }
  return targets;
}

}  // namespace mapperd::routing
