#include "core/verify/wiring.h"

#include <algorithm>

namespace mapperd::verify {

Wiring::Wiring(const Fabric& fabric)
    : switches_(fabric.switches().begin(), fabric.switches().end()) {
  std::vector<std::uint32_t> first_turn(rows());
  std::vector<bool> present(rows());
  for (Row row = 0; row < rows(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    first_.push_back(first_.back() + node.ports.size());
    first_turn[row] = turns_;
    turns_ += Width(row) * Width(row);
    present[row] = !node.absent_since;
    present_rows_ += present[row];
  }
  channels_.resize(first_.back());
  incoming_.resize(first_.back());
  inactive_.resize(first_.back());
  for (Row row = 0; row < rows(); ++row) {
    const std::vector<Port>& ports = fabric.SwitchAt(row).ports;
    for (std::size_t number = 1; present[row] && number < ports.size(); ++number) {
      const Port& port = ports[number];
      const auto to = port.LinkIsUp() ? fabric.RowOf(port.peer->node) : std::nullopt;
      if (!to || !present[*to]) continue;
      incoming_[IdOf(*to, port.peer->port)] = {row, static_cast<PortNum>(number)};
      if (port.state != PortState::kActive) {
        inactive_[first_[row] + number] = inactive_[IdOf(*to, port.peer->port)] = 1;
      }
      channels_[first_[row] + number] = {
          .to = *to,
          .first_turn = first_turn[*to] + Raw(port.peer->port) * Width(*to),
          .to_width = Width(*to)};
    }
  }
}

PortId Wiring::PortOf(ChannelId id) const {
  const Row row = std::ranges::upper_bound(first_, id) - first_.begin() - 1;
  return {switches_[row], static_cast<PortNum>(id - first_[row])};
}

}  // namespace mapperd::verify
