#include "tests/unit/storm/hardware.h"

#include <set>

#include "core/fabric/pruning.h"

namespace mapperd::storm {

Hardware::Hardware(const Fabric& whole) {
  for (const Node& node : whole.nodes()) slots_.emplace(node.guid, slots_.size());
  for (const Node& node : whole.nodes()) {
    const Slot slot = devices_.size();
    Device& device = devices_.emplace_back(Device{.node = node});
    device.cables.resize(node.ports.size());
    device.unplugged.resize(node.ports.size());
    if (node.IsSwitch()) switches_.push_back(slot);
    for (std::size_t number = 0; number < node.ports.size(); ++number) {
      Port& own = device.node.ports[number];
      own.lid = Lid{};
      own.lmc = 0;
      const std::optional<PortId> peer = std::exchange(own.peer, std::nullopt);
      if (!peer) continue;
      own.state = PortState::kInit;
      const End near{slot, static_cast<PortNum>(number)};
      const End far{slots_.at(peer->node), peer->port};
      device.cables[number] = far;
      if (!whole.RowOf(peer->node)) continue;
      if (!node.IsSwitch()) hosts_.push_back(near);
      if (node.IsSwitch() && near < far) switch_cables_.push_back(near);
    }
  }
  head_ = hosts_.back();
}

std::optional<End> Hardware::PeerOf(End end) const {
  const Device& device = at(end.slot);
  return Raw(end.port) < device.cables.size() ? device.cables[Raw(end.port)] : std::nullopt;
}

std::optional<Slot> Hardware::SlotOf(Guid node) const {
  const auto found = slots_.find(node);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

std::shared_ptr<const Fabric> Hardware::Discover() {
  if (discovered_) return discovered_;
  std::vector<Node> nodes;
  for (const Device& device : devices_) {
    Node& node = nodes.emplace_back(device.node);
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const std::optional<End> peer = device.cables[number];
      if (!peer || node.ports[number].state == PortState::kDown) continue;
      node.ports[number].peer = PortId{at(peer->slot).node.guid, peer->port};
    }
  }
  const SubnetManager manager{.port = port(head_).guid, .state = SubnetManager::State::kMaster};
  return discovered_ = std::make_shared<const Fabric>(
             ReachableFrom(Fabric(std::move(nodes), {manager}), manager.port));
}

std::vector<Slot> Hardware::Follow(const DirectedRoute& route) const {
  std::vector<Slot> entered;
  for (const PortNum number : route) {
    const End exit{entered.empty() ? head_.slot : entered.back(), number};
    const std::optional<End> peer = PeerOf(exit);
    if (!peer || port(exit).state == PortState::kDown) return {};
    entered.push_back(peer->slot);
  }
  return entered;
}

bool Hardware::Delivers(Slot from, End to) const {
  for (std::size_t hops = 0; hops < switches_.size() && at(from).node.IsSwitch(); ++hops) {
    const End exit{from, at(from).lft[port(to).lid]};
    if (exit == to) return true;  // A switch's own port 0.
    if (!IsActive(exit)) return false;
    if (PeerOf(exit) == to) return true;
    from = PeerOf(exit)->slot;
  }
  return false;
}

void Hardware::SetPlugged(std::span<const End> cables, bool is_plugged) {
  for (const End cable : cables) {
    for (const End end : {cable, *PeerOf(cable)}) {
      devices_[end.slot].unplugged[Raw(end.port)] = !is_plugged;
    }
  }
  TrainLinks();
}

void Hardware::SetPower(Slot slot, bool has_power) {
  Device& device = devices_[slot];
  device.has_power = has_power;
  if (!has_power) {
    device.lft = {};
    device.mft = {};
    for (Port& own : device.node.ports) own.lid = Lid{};
  }
  TrainLinks();
}

void Hardware::Replace(Slot slot) {
  // New GUIDs fall both below and above the others, since the router breaks ties by GUID.
  const Guid guid{slots_.size() % 2 == 0 ? slots_.size() << 8 : ~(slots_.size() << 8)};
  Node& node = devices_[slot].node;
  node.guid = node.system_image = node.ports[0].guid = guid;
  slots_[guid] = slot;
}

// Brings each link up or down, as its cable and the power at its ends say.
void Hardware::TrainLinks() {
  discovered_.reset();
  std::set<Slot> trapping;
  for (Slot slot = 0; slot < devices_.size(); ++slot) {
    Device& device = devices_[slot];
    for (std::size_t number = 1; number < device.cables.size(); ++number) {
      const std::optional<End> peer = device.cables[number];
      if (!peer) continue;
      const bool is_up = device.has_power && at(peer->slot).has_power && !device.unplugged[number];
      PortState& state = device.node.ports[number].state;
      if (is_up == (state != PortState::kDown)) continue;
      state = is_up ? PortState::kInit : PortState::kDown;
      if (!device.node.IsSwitch() || !device.has_power) continue;
      device.port_state_change = true;
      trapping.insert(slot);
    }
  }
  for (const Slot slot : trapping) listeners_.on_trap(slot);
}

Block Hardware::ReadBlock(Slot slot, int number) const {
  const std::vector<PortNum>& entries = at(slot).lft.entries;
  Block block;
  block.fill(kNoRoute);
  if (number * kLidsPerBlock < std::ssize(entries)) {
    std::copy_n(entries.begin() + number * kLidsPerBlock, kLidsPerBlock, block.begin());
  }
  return block;
}

void Hardware::WriteBlock(Slot slot, int number, const Block& block) {
  ++blocks_written_;
  if (ReadBlock(slot, number) == block) return;
  Lft& lft = devices_[slot].lft;
  const Lft before = lft;
  lft.entries.resize(std::max<std::size_t>(lft.entries.size(), (number + 1) * kLidsPerBlock),
                     kNoRoute);
  std::ranges::copy(block, lft.entries.begin() + number * kLidsPerBlock);
  listeners_.on_lft_changed(slot, before);
}

void Hardware::WriteMft(Slot slot, const Mft& mft) {
  if (std::exchange(devices_[slot].mft, mft) != mft) listeners_.on_turns_added();
}

void Hardware::SetTop(Slot slot, int top) {
  const Lft before = at(slot).lft;
  devices_[slot].lft.top = top;
  listeners_.on_lft_changed(slot, before);
}

void Hardware::SetLid(End end, Lid lid) {
  if (std::exchange(devices_[end.slot].node.port(end.port).lid, lid) != lid) discovered_.reset();
}

void Hardware::Activate(std::span<const End> links) {
  bool has_changed = false;
  for (const End link : links) {
    if (port(link).state != PortState::kInit) continue;
    has_changed = true;
    for (const End end : {link, *PeerOf(link)}) {
      devices_[end.slot].node.port(end.port).state = PortState::kActive;
    }
  }
  if (!has_changed) return;
  discovered_.reset();
  listeners_.on_turns_added();
}

}  // namespace mapperd::storm
