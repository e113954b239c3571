#include "mapperd/fabric/text/records.h"

#include <algorithm>

#include "fmt/core.h"
#include "mapperd/fabric/text/dump.h"

namespace mapperd {
namespace {

constexpr std::uint16_t kPermissiveLid = 0xffff;

bool SameWords(std::string_view a, std::string_view b) {
  Fields left(a);
  Fields right(b);
  while (!left.rest().empty()) {
    if (left.Word() != right.Word()) return false;
  }
  return right.rest().empty();
}

std::string Named(const Node& node) {
  return node.description.empty() ? ToString(node.guid)
                                  : fmt::format("{} ({})", DisplayName(node), ToString(node.guid));
}

}  // namespace

bool TakeKind(Fields& fields, std::string_view KindSpelling::* spelling, NodeKind& kind) {
  for (const KindSpelling& candidate : kKindSpellings) {
    if (!fields.Take(candidate.*spelling)) continue;
    kind = candidate.kind;
    return true;
  }
  return false;
}

bool TakeGuid(Fields& fields, Guid& guid) {
  std::uint64_t value = 0;
  if (!fields.Hex(value)) return false;
  guid = Guid{value};
  return true;
}

bool TakeLid(Fields& fields, Lid& lid) {
  std::uint16_t value = 0;
  if (!fields.Number(value) || (value > kMaxLid && value != kPermissiveLid)) return false;
  lid = value == kPermissiveLid ? Lid{} : Lid{value};
  return true;
}

bool TakeRate(Fields& fields, Port& port) {
  if (!fields.Take("??")) {
    if (!fields.Number(port.lanes) || !fields.Take("x")) return false;
    constexpr std::array kWidths = {1, 2, 4, 8, 12};
    if (std::ranges::count(kWidths, port.lanes) == 0) return false;
  }
  const std::string_view speed = fields.Word();
  for (int known = Raw(Speed::kSdr); known <= Raw(Speed::kNdr); ++known) {
    if (speed == ToString(static_cast<Speed>(known))) port.speed = static_cast<Speed>(known);
  }
  return speed.size() >= 3;  // Anything shorter was cut off.
}

absl::Status Records::Error(int line, std::string_view cause) const {
  return Line{.file = file_, .number = line}.Error(cause);
}

absl::Status Records::AddNode(int line, Node node, unsigned ports) {
  if (absl::Status status = CloseRecord(); !status.ok()) return status;
  if (ports < 1 || ports > kMaxPorts) {
    return Error(line, fmt::format("{} has {} ports, but a node has 1 to {}", Named(node), ports,
                                   kMaxPorts));
  }
  // Repeated records count too, which bounds the time as well as the memory.
  ports_ += ports;
  if (ports_ > kMaxDumpPorts) {
    return Error(line, fmt::format("more than the limit of {} ports", kMaxDumpPorts));
  }
  if (nodes_.size() == kMaxDumpNodes) {
    return Error(line, fmt::format("more than the limit of {} nodes", kMaxDumpNodes));
  }
  node.ports.resize(ports + 1);
  nodes_.push_back(std::move(node));
  lines_.push_back(line);
  return absl::OkStatus();
}

absl::Status Records::CloseRecord() {
  if (nodes_.empty()) return absl::OkStatus();
  const std::uint32_t last = nodes_.size() - 1;
  const std::uint32_t first = index_.emplace(nodes_[last].guid, last).first->second;
  if (first == last) return absl::OkStatus();
  if (nodes_[first] != nodes_[last]) {
    return Error(lines_[last], fmt::format("{} is given twice, and differently at line {}",
                                           Named(nodes_[last]), lines_[first]));
  }
  while (!claims_.empty() && claims_.back().node == last) claims_.pop_back();
  nodes_.pop_back();
  lines_.pop_back();
  return absl::OkStatus();
}

absl::Status Records::AddCable(CableEnd end) {
  if (nodes_.empty()) return Error(end.line, "a cable comes before any node: the start is missing");
  Node& node = nodes_.back();
  if (end.number < 1 || end.number >= node.ports.size()) {
    return Error(end.line, fmt::format("{} has no port {} (it has {})", Named(node), end.number,
                                       node.ports.size() - 1));
  }
  Port& port = node.ports[end.number];
  if (port == end.port) return absl::OkStatus();
  if (port.peer) {
    return Error(end.line, fmt::format("port {} of {} is given twice, and differently", end.number,
                                       Named(node)));
  }
  port = end.port;
  claims_.push_back({end.line, static_cast<std::uint32_t>(nodes_.size() - 1),
                     static_cast<PortNum>(end.number), end.peer_kind, end.peer_lid,
                     end.peer_port_guid});
  if (!end.peer_name.empty() && peer_names_.size() < kMaxDumpNodes) {
    peer_names_.try_emplace(port.peer->node, std::move(end.peer_name));
  }
  return absl::OkStatus();
}

absl::Status Records::Check(const Claim& claim) const {
  const Node& node = nodes_[claim.node];
  const PortId here{node.guid, claim.port};
  const PortId there = *node.port(claim.port).peer;
  const auto found = index_.find(there.node);
  if (found == index_.end()) {
    return Error(
        claim.line,
        fmt::format("port {} of {} leads to {}, which has no record: is the file cut short?",
                    Raw(here.port), Named(node), ToString(there.node)));
  }
  const Node& peer = nodes_[found->second];
  const auto contradicted = [&](std::string_view cause) {
    return Error(claim.line, fmt::format("port {} of {} leads to port {} of {}, but by line {} {}",
                                         Raw(here.port), Named(node), Raw(there.port), Named(peer),
                                         lines_[found->second], cause));
  };
  if (here == there) return Error(claim.line, "the cable leads from a port to itself");
  if (there.port == PortNum{0} || Raw(there.port) >= peer.ports.size()) {
    return contradicted(fmt::format("that node has ports 1 to {}", peer.ports.size() - 1));
  }
  const Port& far = peer.port(there.port);
  if (!far.peer) return contradicted("that port has no cable: is the file cut short?");
  if (far.peer != here) {
    return contradicted(fmt::format("that port leads to port {} of {}", Raw(far.peer->port),
                                    ToString(far.peer->node)));
  }
  if (peer.kind != claim.peer_kind) return contradicted("that is another kind of node");
  const Port& address = peer.IsSwitch() ? peer.ports[0] : far;
  if (claim.peer_port_guid != Guid{} && claim.peer_port_guid != address.guid) {
    return contradicted(fmt::format("its port GUID is {}, not {}", ToString(address.guid),
                                    ToString(claim.peer_port_guid)));
  }
  if (claim.peer_lid != Lid{} && address.lid != Lid{} && claim.peer_lid != address.lid) {
    return contradicted(
        fmt::format("its LID is {}, not {}", Raw(address.lid), Raw(claim.peer_lid)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Fabric> Records::Finish() && {
  if (absl::Status status = CloseRecord(); !status.ok()) return status;
  for (const Claim& claim : claims_) {
    if (absl::Status status = Check(claim); !status.ok()) return status;
  }
  // ibnetdiscover applies a node-name map to an adapter only where a cable names it.
  for (auto& [guid, name] : peer_names_) {
    Node& node = nodes_[index_.at(guid)];
    if (!SameWords(name, node.description)) node.mapped_name = std::move(name);
  }
  return Fabric(std::move(nodes_));
}

}  // namespace mapperd
