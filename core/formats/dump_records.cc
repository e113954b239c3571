#include "core/formats/dump_records.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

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

std::vector<CableFrom> CablesOf(const Node& node) {
  std::vector<CableFrom> cables;
  for (std::size_t number = 1; number < node.ports.size(); ++number) {
    if (const std::optional<PortId>& peer = node.ports[number].peer) {
      cables.emplace_back(PortId{node.guid, static_cast<PortNum>(number)}, *peer);
    }
  }
  return cables;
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

absl::Status DumpRecords::Error(int line, std::string_view cause) const {
  return Line{.file = file_, .number = line}.Error(cause);
}

absl::Status DumpRecords::AddNode(int line, Node node, unsigned ports) {
  RETURN_IF_ERROR(CloseRecord());
  if (ports < 1 || ports > kMaxPorts) {
    return Error(line, fmt::format("{} has {} ports, but a node has 1 to {}", Named(node), ports,
                                   kMaxPorts));
  }
  // Repeated records count too, which bounds the time as well as the memory.
  ports_ += ports;
  if (ports_ > kMaxDumpPorts) return Line{file_, line}.TooMany(kMaxDumpPorts, "ports");
  if (nodes_.size() == kMaxDumpNodes) return Line{file_, line}.TooMany(kMaxDumpNodes, "nodes");
  node.ports.resize(ports + 1);
  nodes_.push_back(std::move(node));
  lines_.push_back(line);
  return absl::OkStatus();
}

absl::Status DumpRecords::CloseRecord() {
  if (nodes_.empty()) return absl::OkStatus();
  const std::uint32_t last = nodes_.size() - 1;
  const std::uint32_t first = index_.emplace(nodes_[last].guid, last).first->second;
  if (first == last) return absl::OkStatus();
  // Two runs with a change between them still have a cable in common, at the node or at its switch.
  // Twins have none.
  const std::vector<CableFrom> cables = CablesOf(nodes_[last]);
  std::optional<std::uint32_t> same;
  if (cables.empty() || CablesOf(nodes_[first]).empty()) same = first;
  for (const CableFrom& cable : cables) {
    if (!same) same = HolderOf(cable);
  }
  if (!same) {
    for (const CableFrom& cable : cables) duplicates_.emplace(cable, last);
    return absl::OkStatus();
  }
  if (nodes_[*same] != nodes_[last]) {
    return Error(lines_[last], fmt::format("{} is given twice, and differently at line {}",
                                           Named(nodes_[last]), lines_[*same]));
  }
  while (!claims_.empty() && claims_.back().node == last) claims_.pop_back();
  nodes_.pop_back();
  lines_.pop_back();
  return absl::OkStatus();
}

std::optional<std::uint32_t> DumpRecords::HolderOf(const CableFrom& cable) const {
  if (const auto duplicate = duplicates_.find(cable); duplicate != duplicates_.end())
    return duplicate->second;
  const auto& [here, there] = cable;
  const auto first = index_.find(here.node);
  if (first == index_.end()) return std::nullopt;
  const Node& node = nodes_[first->second];
  const bool holds = Raw(here.port) < node.ports.size() && node.port(here.port).peer == there;
  return holds ? std::optional(first->second) : std::nullopt;
}

absl::Status DumpRecords::AddCable(CableEnd end) {
  if (nodes_.empty()) return Error(end.line, "a cable comes before any node: the start is missing");
  Node& node = nodes_.back();
  if (end.number < 1 || end.number >= node.ports.size()) {
    return Error(end.line, fmt::format("{} has no port {} (it has {})", Named(node), end.number,
                                       node.ports.size() - 1));
  }
  const PortId here{node.guid, static_cast<PortNum>(end.number)};
  if (end.port.peer == here) return absl::OkStatus();  // A loopback plug, which leads nowhere.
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
  if (!end.peer_name.empty()) {
    peer_names_.emplace_back(CableFrom{*port.peer, here}, std::move(end.peer_name));
  }
  return absl::OkStatus();
}

absl::Status DumpRecords::Check(const PeerClaim& claim) const {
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
  const std::uint32_t record = HolderOf({there, here}).value_or(found->second);
  const Node& peer = nodes_[record];
  const auto contradicted = [&](std::string_view cause) {
    return Error(claim.line, fmt::format("port {} of {} leads to port {} of {}, but by line {} {}",
                                         Raw(here.port), Named(node), Raw(there.port), Named(peer),
                                         lines_[record], cause));
  };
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

std::vector<Duplicate> DumpRecords::RemoveDuplicates() {
  // The records to remove, and the ports that must lose their cables, each with the duplicate GUID.
  absl::flat_hash_map<std::uint32_t, Guid> whole;
  absl::flat_hash_map<PortId, Guid> ports;
  for (const auto& [cable, record] : duplicates_) whole.emplace(record, cable.first.node);
  absl::flat_hash_set<Guid> taken;
  const auto is_taken = [&](Guid guid) { return guid != Guid{} && !taken.insert(guid).second; };
  // Switches come first, because removing a switch also removes its hosts.
  for (const bool switches : {true, false}) {
    for (std::uint32_t record = 0; record < nodes_.size(); ++record) {
      const Node& node = nodes_[record];
      if (node.IsSwitch() != switches || whole.contains(record)) continue;
      for (std::size_t number = 0; number < node.ports.size(); ++number) {
        const Guid guid = node.ports[number].guid;
        if (!is_taken(guid)) continue;
        if (switches) {
          whole.emplace(record, guid);
        } else {
          ports.emplace(PortId{node.guid, static_cast<PortNum>(number)}, guid);
        }
      }
    }
  }

  std::vector<Duplicate> duplicates;
  std::vector<std::pair<std::uint32_t, PortNum>> unplugged;
  for (const PeerClaim& claim : claims_) {
    const PortId here{nodes_[claim.node].guid, claim.port};
    const bool goes = whole.contains(claim.node);
    if (!goes && !ports.contains(here)) continue;
    const PortId there = *nodes_[claim.node].port(claim.port).peer;
    duplicates.push_back({goes ? whole.at(claim.node) : ports.at(here), there});
    unplugged.emplace_back(claim.node, claim.port);
    unplugged.emplace_back(*HolderOf({there, here}), there.port);
  }
  std::vector<bool> gone(nodes_.size());
  for (const auto& [record, guid] : whole) {
    gone[record] = true;
    if (CablesOf(nodes_[record]).empty()) duplicates.push_back({guid, {nodes_[record].guid}});
  }
  for (const auto& [record, port] : unplugged) nodes_[record].port(port) = {};
  for (const auto& [record, port] : unplugged) {
    gone[record] = gone[record] || CablesOf(nodes_[record]).empty();
  }
  std::vector<Node> kept;
  for (std::uint32_t record = 0; record < nodes_.size(); ++record) {
    if (!gone[record]) kept.push_back(std::move(nodes_[record]));
  }
  nodes_ = std::move(kept);
  return duplicates;
}

absl::StatusOr<Dump> DumpRecords::Finish() && {
  RETURN_IF_ERROR(CloseRecord());
  for (const PeerClaim& claim : claims_) RETURN_IF_ERROR(Check(claim));
  // For an adapter, ibnetdiscover applies a node-name map only in the cable lines that lead to it.
  for (auto& [cable, name] : peer_names_) {
    Node& node = nodes_[*HolderOf(cable)];
    if (node.mapped_name.empty() && !SameWords(name, node.description))
      node.mapped_name = std::move(name);
  }
  std::vector<Duplicate> duplicates = RemoveDuplicates();
  Fabric fabric(std::move(nodes_));
  // The caller will make routes next, with an entry for each switch and address. Limit their size.
  std::size_t addresses = 0;
  for (const EndPort& end : fabric.end_ports()) addresses += std::size_t{1} << end.lmc;
  if (addresses > kMaxDumpAddresses || addresses * fabric.switches().size() > kMaxDumpEntries) {
    return absl::OutOfRangeError(fmt::format(
        "{}: {} switches and {} addresses are past the limit of {} addresses or {} table entries",
        Printable(file_), fabric.switches().size(), addresses, kMaxDumpAddresses, kMaxDumpEntries));
  }
  return Dump{std::move(fabric), std::move(duplicates)};
}

}  // namespace mapperd
