#include "mapperd/store/node_codec.h"

#include <algorithm>

#include "fmt/core.h"
#include "proto/map.pb.h"

namespace mapperd::codec {
namespace {

using PortMessage = v1::NodeChange::Port;

constexpr std::size_t kMaxNodes = 1 << 18;
constexpr std::size_t kMaxPortsInAll = 1 << 22;
constexpr std::size_t kMaxNameBytes = 4096;
constexpr int kMaxLmc = 7;

absl::Status BadNode(Guid node, std::string_view fault) {
  return Damaged(fmt::format("node {} {}", ToString(node), fault));
}

void EncodePort(const Port& port, std::size_t number, PortMessage& message) {
  message.set_number(number);
  message.set_guid(Raw(port.guid));
  message.set_lid(Raw(port.lid));
  message.set_lmc(port.lmc);
  message.set_state(static_cast<PortMessage::State>(port.state));
  message.set_lanes(port.lanes);
  message.set_speed(static_cast<PortMessage::Speed>(port.speed));
  message.set_mtu(port.mtu);
  if (port.peer) ToProto(*port.peer, message.mutable_peer());
  if (port.down_since) message.set_down_since_ms(ToMs(*port.down_since));
}

std::optional<Port> DecodePort(const PortMessage& message) {
  if (message.lid() > 0xffff || message.lmc() > kMaxLmc || message.lanes() > 0xff ||
      message.mtu() > 0xffff || !PortMessage::State_IsValid(message.state())) {
    return std::nullopt;
  }
  Port port{.guid = Guid{message.guid()},
            .lid = static_cast<Lid>(message.lid()),
            .lmc = static_cast<std::uint8_t>(message.lmc()),
            .state = static_cast<PortState>(message.state()),
            .lanes = static_cast<std::uint8_t>(message.lanes()),
            .mtu = static_cast<std::uint16_t>(message.mtu())};
  if (PortMessage::Speed_IsValid(message.speed())) port.speed = static_cast<Speed>(message.speed());
  if (message.has_peer()) port.peer = FromProto(message.peer());
  if (message.has_down_since_ms()) port.down_since = FromMs(message.down_since_ms());
  return port;
}

void EncodeNode(std::span<const Port> old_ports, const Node& node, v1::NodeChange& message) {
  message.Clear();
  message.set_guid(Raw(node.guid));
  message.set_kind(static_cast<v1::NodeChange::Kind>(node.kind));
  message.set_system_image(Raw(node.system_image));
  message.set_vendor_id(node.vendor_id);
  message.set_device_id(node.device_id);
  message.set_enhanced_port0(node.enhanced_port0);
  message.set_description(node.description);
  message.set_mapped_name(node.mapped_name);
  if (node.absent_since) message.set_absent_since_ms(ToMs(*node.absent_since));
  message.set_port_count(node.ports.size());
  for (std::size_t number = 0; number < node.ports.size(); ++number) {
    if (node.ports[number] != (number < old_ports.size() ? old_ports[number] : Port{})) {
      EncodePort(node.ports[number], number, *message.add_ports());
    }
  }
}

absl::StatusOr<Node> DecodeNode(const Node* old, const v1::NodeChange& message) {
  const Guid guid{message.guid()};
  if (!v1::NodeChange::Kind_IsValid(message.kind()) || message.device_id() > 0xffff ||
      message.port_count() < 1 || message.port_count() > kMaxPorts + 1) {
    return BadNode(guid, "has an impossible kind, device or number of ports");
  }
  Node node{.guid = guid,
            .kind = static_cast<NodeKind>(message.kind()),
            .system_image = Guid{message.system_image()},
            .vendor_id = message.vendor_id(),
            .device_id = static_cast<std::uint16_t>(message.device_id()),
            .enhanced_port0 = message.enhanced_port0(),
            .description = message.description(),
            .mapped_name = message.mapped_name()};
  if (message.has_absent_since_ms()) node.absent_since = FromMs(message.absent_since_ms());
  if (old) node.ports = old->ports;
  node.ports.resize(message.port_count());
  for (const PortMessage& port_message : message.ports()) {
    const std::optional<Port> port = DecodePort(port_message);
    if (!port || port_message.number() >= node.ports.size()) {
      return BadNode(guid, fmt::format("has an impossible port {}", port_message.number()));
    }
    node.ports[port_message.number()] = *port;
  }
  return node;
}

absl::Status CheckFields(const Node& node) {
  if (std::max(node.description.size(), node.mapped_name.size()) > kMaxNameBytes) {
    return OverLimit(kMaxNameBytes, "bytes in a node's name");
  }
  const auto possible = [](const Port& port) {
    return port.lmc <= kMaxLmc && IsPlausible(port.down_since.value_or(Time{}));
  };
  if (node.ports.empty() || node.ports.size() > kMaxPorts + 1 ||
      !std::ranges::all_of(node.ports, possible) ||
      !IsPlausible(node.absent_since.value_or(Time{}))) {
    return BadNode(node.guid, "has an impossible time, LMC or number of ports");
  }
  return absl::OkStatus();
}

absl::Status CheckCable(const Fabric& fabric, PortId end) {
  const Port* port = fabric.Find(end);
  if (!port || !port->peer) return absl::OkStatus();
  const Port* other = fabric.Find(*port->peer);
  if (other && other->peer == end && end.port != PortNum{0}) return absl::OkStatus();
  return BadNode(end.node,
                 fmt::format("has a cable on port {} that has no other end", Raw(end.port)));
}

}  // namespace

bool IsPlausible(Time time) {
  constexpr std::int64_t kMostMs = 250'000'000'000'000;
  return ToMs(time) > -kMostMs && ToMs(time) < kMostMs;
}

void ToProto(PortId port, v1::PortId* message) {
  message->set_node(Raw(port.node));
  message->set_port(Raw(port.port));
}

PortId FromProto(const v1::PortId& message) {
  // A number that does not fit becomes one that no node has.
  return {Guid{message.node()}, static_cast<PortNum>(std::min(message.port(), kMaxPorts + 1U))};
}

NodeChanges EncodeNodes(const Fabric& from, const Fabric& to, std::string& body) {
  NodeChanges changes;
  v1::NodeChange message;
  auto old = from.nodes().begin();
  const auto end = from.nodes().end();
  for (const Node& node : to.nodes()) {
    for (; old != end && old->guid < node.guid; ++old) changes.removed.push_back(old->guid);
    const Node* same = old != end && old->guid == node.guid ? &*old++ : nullptr;
    if (same && *same == node) continue;
    EncodeNode(same ? same->ports : std::span<const Port>(), node, message);
    Append(message, body);
    changes.changed.push_back(node.guid);
  }
  for (; old != end; ++old) changes.removed.push_back(old->guid);
  return changes;
}

absl::StatusOr<std::vector<Node>> DecodeNodes(const Fabric& from, std::size_t count,
                                              MessageReader& reader, NodeChanges& changes) {
  if (count > kMaxNodes) return OverLimit(kMaxNodes, "nodes");
  if (!std::ranges::is_sorted(changes.removed)) return Damaged("its nodes are out of order");
  std::vector<Node> nodes;
  nodes.reserve(from.nodes().size() + count);
  auto old = from.nodes().begin();
  const auto end = from.nodes().end();
  const auto keep = [&](const Node& node) {
    if (!std::ranges::binary_search(changes.removed, node.guid)) nodes.push_back(node);
  };
  v1::NodeChange message;
  std::size_t ports = 0;
  while (changes.changed.size() < count) {
    if (absl::Status read = reader.Next(message); !read.ok()) return read;
    const Guid guid{message.guid()};
    if (!changes.changed.empty() && guid <= changes.changed.back()) {
      return BadNode(guid, "comes twice or out of order");
    }
    for (; old != end && old->guid < guid; ++old) keep(*old);
    absl::StatusOr<Node> node =
        DecodeNode(old != end && old->guid == guid ? &*old++ : nullptr, message);
    if (!node.ok()) return node.status();
    ports += node->ports.size();
    if (ports > kMaxPortsInAll) return OverLimit(kMaxPortsInAll, "ports");
    nodes.push_back(*std::move(node));
    changes.changed.push_back(guid);
  }
  std::for_each(old, end, keep);
  return nodes;
}

absl::Status CheckNodes(const Fabric& from, const Fabric& to, const NodeChanges& changes) {
  if (to.nodes().size() > kMaxNodes) return OverLimit(kMaxNodes, "nodes");
  std::size_t ports = 0;
  const Node* previous = nullptr;
  for (const Node& node : to.nodes()) {
    if (previous && previous->guid == node.guid) return BadNode(node.guid, "comes twice");
    ports += node.ports.size();
    previous = &node;
  }
  if (ports > kMaxPortsInAll) return OverLimit(kMaxPortsInAll, "ports");

  absl::Status status;
  for (const Guid guid : changes.changed) {
    const Node& node = *to.Find(guid);
    status.Update(CheckFields(node));
    for (std::size_t number = 0; status.ok() && number < node.ports.size(); ++number) {
      status = CheckCable(to, {guid, static_cast<PortNum>(number)});
    }
  }
  // A node that did not change may still name one that did.
  for (const auto* guids : {&changes.changed, &changes.removed}) {
    for (const Guid guid : *guids) {
      const Node* old = from.Find(guid);
      if (!old) continue;
      for (const Port& port : old->ports) {
        if (port.peer && status.ok()) status = CheckCable(to, *port.peer);
      }
    }
  }
  return status;
}

}  // namespace mapperd::codec
