#include "common/codec/node_codec.h"

#include <algorithm>
#include <tuple>

#include "common/codec/report_codec.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::codec {
namespace {

using PortMessage = v1::NodeChange::Port;

constexpr std::size_t kMaxNodes = 1 << 18;
constexpr std::size_t kMaxTotalPorts = 1 << 22;
constexpr std::size_t kMaxNodeNameBytes = 4096;
constexpr int kMaxLmc = 7;

absl::Status BadNode(Guid node, std::string_view fault) {
  return Damaged(fmt::format("node {} {}", ToString(node), fault));
}

Port WithState(Port port, PortState state, std::optional<Time> down_since) {
  port.state = state;
  port.down_since = down_since;
  return port;
}

// The fields of a node that stay the same when the node disappears and returns.
auto StaticFields(const Node& node) {
  return std::tuple_cat(
      std::tie(node.kind, node.system_image, node.vendor_id, node.device_id, node.enhanced_port0,
               node.adaptive, node.rejects_lft_writes, node.description, node.mapped_name),
      std::tuple(node.ports.size()));
}

bool EqualExceptReport(const Node& old, const Node& node) {
  if (old.reported == node.reported) return old == node;
  Node copy = old;
  copy.reported = node.reported;
  return copy == node;
}

void EncodePort(const Port& old, const Port& port, std::size_t number, PortMessage& message) {
  message.set_number(number);
  message.set_state(static_cast<PortMessage::State>(port.state));
  if (port.down_since) message.set_down_since_ms(ToMs(*port.down_since));
  message.set_as_base(WithState(old, port.state, port.down_since) == port);
  if (message.as_base()) return;
  message.set_guid(Raw(port.guid));
  message.set_lid(Raw(port.lid));
  message.set_lmc(port.lmc);
  message.set_lanes(port.lanes);
  message.set_speed(static_cast<PortMessage::Speed>(port.speed));
  message.set_mtu(port.mtu);
  message.set_virtual_ports(port.virtual_ports);
  if (port.peer) ToProto(*port.peer, message.mutable_peer());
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
            .mtu = static_cast<std::uint16_t>(message.mtu()),
            .virtual_ports = message.virtual_ports()};
  if (PortMessage::Speed_IsValid(message.speed())) port.speed = static_cast<Speed>(message.speed());
  if (message.has_peer()) port.peer = FromProto(message.peer());
  if (message.has_down_since_ms()) port.down_since = FromMs(message.down_since_ms());
  return port;
}

void EncodeNode(const Node* old, const Node& node, v1::NodeChange& message) {
  message.Clear();
  message.set_guid(Raw(node.guid));
  if (node.absent_since) message.set_absent_since_ms(ToMs(*node.absent_since));
  for (std::size_t number = 0; number < node.ports.size(); ++number) {
    const Port was = old && number < old->ports.size() ? old->ports[number] : Port{};
    if (node.ports[number] != was) {
      EncodePort(was, node.ports[number], number, *message.add_ports());
    }
  }
  message.set_as_base(old && StaticFields(*old) == StaticFields(node));
  if (message.as_base()) return;
  message.set_kind(static_cast<v1::NodeChange::Kind>(node.kind));
  message.set_system_image(Raw(node.system_image));
  message.set_vendor_id(node.vendor_id);
  message.set_device_id(node.device_id);
  message.set_enhanced_port0(node.enhanced_port0);
  message.set_adaptive(node.adaptive);
  message.set_rejects_lft_writes(node.rejects_lft_writes);
  message.set_description(node.description);
  message.set_mapped_name(node.mapped_name);
  message.set_port_count(node.ports.size());
}

// Returns the node with its new static fields, and with its ports and report as in the base map.
std::optional<Node> DecodeStaticFields(const Node* old, const v1::NodeChange& message) {
  if (message.as_base()) return old ? std::optional(*old) : std::nullopt;
  if (!v1::NodeChange::Kind_IsValid(message.kind()) || message.device_id() > 0xffff ||
      message.port_count() < 1 || message.port_count() > kMaxPorts + 1) {
    return std::nullopt;
  }
  Node node{.guid = Guid{message.guid()},
            .kind = static_cast<NodeKind>(message.kind()),
            .system_image = Guid{message.system_image()},
            .vendor_id = message.vendor_id(),
            .device_id = static_cast<std::uint16_t>(message.device_id()),
            .enhanced_port0 = message.enhanced_port0(),
            .adaptive = message.adaptive(),
            .rejects_lft_writes = message.rejects_lft_writes(),
            .description = message.description(),
            .mapped_name = message.mapped_name()};
  if (old) node.ports = old->ports;
  if (old) node.reported = old->reported;
  node.ports.resize(message.port_count());
  return node;
}

absl::StatusOr<Node> DecodeNode(const Node* old, const v1::NodeChange& message) {
  const Guid guid{message.guid()};
  std::optional<Node> node = DecodeStaticFields(old, message);
  if (!node) return BadNode(guid, "has an impossible kind, device or number of ports");
  node->absent_since.reset();
  if (message.has_absent_since_ms()) node->absent_since = FromMs(message.absent_since_ms());
  for (const PortMessage& port_message : message.ports()) {
    const std::optional<Port> port = DecodePort(port_message);
    if (!port || port_message.number() >= node->ports.size()) {
      return BadNode(guid, fmt::format("has an impossible port {}", port_message.number()));
    }
    Port& kept = node->ports[port_message.number()];
    kept = port_message.as_base() ? WithState(kept, port->state, port->down_since) : *port;
  }
  return *std::move(node);
}

HostReport WithIncarnation(HostReport report, std::uint64_t incarnation) {
  report.incarnation = incarnation;
  return report;
}

// Appends one message for each distinct report among `adapters`.
void EncodeReports(const Fabric& from, std::span<const Node* const> adapters, std::string& body,
                   NodeChanges& changes) {
  absl::flat_hash_map<AgentReport, std::vector<Guid>> sharing;
  std::vector<AgentReport> reports;
  for (const Node* adapter : adapters) {
    std::vector<Guid>& nodes = sharing[adapter->reported];
    if (nodes.empty()) reports.push_back(adapter->reported);
    nodes.push_back(adapter->guid);
  }
  changes.report_messages = reports.size();
  v1::ReportChange message;
  for (const AgentReport& report : reports) {
    message.Clear();
    for (const Guid node : sharing[report]) message.add_nodes(Raw(node));
    const Node* old = from.Find(Guid{message.nodes(0)});
    if (report.host && old && old->reported.host &&
        WithIncarnation(*old->reported.host, report.host->incarnation) == *report.host) {
      message.set_incarnation(report.host->incarnation);
    } else if (report.host) {
      ToProto(*report.host, message.mutable_report());
      changes.new_reports.push_back(report);
    }
    Append(message, body);
  }
}

absl::StatusOr<AgentReport> DecodeReport(const Fabric& from, const v1::ReportChange& message) {
  if (message.nodes().empty()) return Damaged("a report is of no node");
  if (message.has_incarnation()) {
    const Guid guid{message.nodes(0)};
    const Node* old = from.Find(guid);
    if (!old || !old->reported.host) return BadNode(guid, "has an incarnation but no report");
    return AgentReport{std::make_shared<const HostReport>(
        WithIncarnation(*old->reported.host, message.incarnation()))};
  }
  if (!message.has_report()) return AgentReport{};
  ASSIGN_OR_RETURN(HostReport host, mapperd::FromProto(message.report()));
  return AgentReport{std::make_shared<const HostReport>(std::move(host))};
}

// If an adapter of the same host has an equal report in `from`, returns that adapter's pointer.
AgentReport Deduplicated(const Fabric& from, const AgentReport& report) {
  if (!report.host) return report;
  for (const HostReport::Port& port : report.host->ports) {
    const EndPort* end = from.FindEndPort(port.guid);
    if (end && from.Find(end->id.node)->reported == report) {
      return from.Find(end->id.node)->reported;
    }
  }
  return report;
}

absl::Status CheckReport(const HostReport& report) {
  v1::HostReport message;
  ToProto(report, &message);
  ASSIGN_OR_RETURN(const HostReport read, mapperd::FromProto(message));
  return read == report ? absl::OkStatus()
                        : Damaged("a host's report is out of order, or is no text");
}

absl::Status CheckFields(const Node& node) {
  if (std::max(node.description.size(), node.mapped_name.size()) > kMaxNodeNameBytes) {
    return OverLimit(kMaxNodeNameBytes, "bytes in a node's name");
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
  constexpr std::int64_t kMaxMs = 250'000'000'000'000;
  return ToMs(time) > -kMaxMs && ToMs(time) < kMaxMs;
}

void ToProto(PortId port, v1::PortId* message) {
  message->set_node(Raw(port.node));
  message->set_port(Raw(port.port));
}

PortId FromProto(const v1::PortId& message) {
  // A port number that is too large becomes a number that no node has.
  return {Guid{message.node()}, static_cast<PortNum>(std::min(message.port(), kMaxPorts + 1U))};
}

NodeChanges EncodeNodes(const Fabric& from, const Fabric& to, std::string& body) {
  NodeChanges changes;
  v1::NodeChange message;
  std::vector<const Node*> reported;
  auto old = from.nodes().begin();
  const auto end = from.nodes().end();
  for (const Node& node : to.nodes()) {
    for (; old != end && old->guid < node.guid; ++old) changes.removed.push_back(old->guid);
    const Node* same = old != end && old->guid == node.guid ? &*old++ : nullptr;
    if (same ? same->reported != node.reported : node.reported.host != nullptr) {
      reported.push_back(&node);
    }
    if (same && EqualExceptReport(*same, node)) continue;
    EncodeNode(same, node, message);
    Append(message, body);
    changes.changed.push_back(node.guid);
  }
  for (; old != end; ++old) changes.removed.push_back(old->guid);
  EncodeReports(from, reported, body, changes);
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
    RETURN_IF_ERROR(reader.Next(message));
    const Guid guid{message.guid()};
    if (!changes.changed.empty() && guid <= changes.changed.back()) {
      return BadNode(guid, "comes twice or out of order");
    }
    for (; old != end && old->guid < guid; ++old) keep(*old);
    const Node* same = old != end && old->guid == guid ? &*old++ : nullptr;
    ASSIGN_OR_RETURN(Node node, DecodeNode(same, message));
    ports += node.ports.size();
    if (ports > kMaxTotalPorts) return OverLimit(kMaxTotalPorts, "ports");
    nodes.push_back(std::move(node));
    changes.changed.push_back(guid);
  }
  std::for_each(old, end, keep);
  return nodes;
}

absl::Status DecodeReports(const Fabric& from, std::size_t count, MessageReader& reader,
                           std::span<Node> nodes) {
  if (count > nodes.size()) return Damaged("it has more reports than nodes");
  v1::ReportChange message;
  for (; count > 0; --count) {
    RETURN_IF_ERROR(reader.Next(message));
    ASSIGN_OR_RETURN(const AgentReport report, DecodeReport(from, message));
    const AgentReport shared = Deduplicated(from, report);
    for (const std::uint64_t guid : message.nodes()) {
      const auto node = std::ranges::lower_bound(nodes, Guid{guid}, {}, &Node::guid);
      if (node == nodes.end() || node->guid != Guid{guid}) {
        return BadNode(Guid{guid}, "has a report but is missing");
      }
      node->reported = shared;
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNodes(const Fabric& from, const Fabric& to, const NodeChanges& changes) {
  if (to.nodes().size() > kMaxNodes) return OverLimit(kMaxNodes, "nodes");
  const auto twice = std::ranges::adjacent_find(to.nodes(), {}, &Node::guid);
  if (twice != to.nodes().end()) return BadNode(twice->guid, "comes twice");
  std::size_t ports = 0;
  for (const Node& node : to.nodes()) ports += node.ports.size();
  if (ports > kMaxTotalPorts) return OverLimit(kMaxTotalPorts, "ports");

  for (const AgentReport& report : changes.new_reports) RETURN_IF_ERROR(CheckReport(*report.host));
  for (const Guid guid : changes.changed) {
    const Node& node = *to.Find(guid);
    RETURN_IF_ERROR(CheckFields(node));
    for (std::size_t number = 0; number < node.ports.size(); ++number) {
      RETURN_IF_ERROR(CheckCable(to, {guid, static_cast<PortNum>(number)}));
    }
  }
  // An unchanged node may still have a cable to a node that was changed or removed.
  for (const auto* guids : {&changes.changed, &changes.removed}) {
    for (const Guid guid : *guids) {
      const Node* old = from.Find(guid);
      if (!old) continue;
      for (const Port& port : old->ports) {
        if (port.peer) RETURN_IF_ERROR(CheckCable(to, *port.peer));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace mapperd::codec
