#include "core/formats/port_list.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// "SW 18 36 0x00066a00ec002dd9".
bool TakeEnd(Fields& fields, NodeKind& kind, Lid& lid, PortId& id) {
  std::uint8_t number = 0;
  if (!TakeKind(fields, &KindSpelling::column, kind) || !TakeLid(fields, lid) ||
      !fields.Number(number) || !fields.rest().starts_with("0x")) {
    return false;
  }
  id.port = PortNum{number};
  return TakeGuid(fields, id.node);
}

using Names = std::pair<std::string_view, std::string_view>;

// Every way to split "a' - 'b" into two descriptions. There are several if a description contains
// the separator.
std::vector<Names> PossibleSplits(std::string_view text) {
  std::vector<Names> splits;
  for (std::size_t at = text.find('\''); at != std::string_view::npos;
       at = text.find('\'', at + 1)) {
    Fields after(text.substr(at + 1));
    if (after.Take("-") && after.rest().starts_with('\'')) {
      splits.emplace_back(text.substr(0, at), text.substr(after.rest().data() - text.data() + 1));
    }
  }
  return splits;
}

}  // namespace

bool PortList::Resembles(std::string_view text) {
  Fields fields(text);
  NodeKind kind{};
  unsigned lid = 0;
  if (TakeKind(fields, &KindSpelling::column, kind) && fields.Number(lid)) return true;
  return text.ends_with("' )") && text.find("' - '") != std::string_view::npos;
}

absl::Status PortList::Read(const Line& line) {
  Fields fields(line.text);
  Entry entry{.end = {.line = line.number, .port = {.state = PortState::kActive}}};
  CableEnd& end = entry.end;
  std::string_view names;
  bool read = TakeEnd(fields, entry.kind, end.port.lid, entry.id) && TakeRate(fields, end.port);
  if (read && fields.Take("-")) {
    read = TakeEnd(fields, end.peer_kind, end.peer_lid, end.port.peer.emplace()) &&
           fields.Take("(") && fields.Quoted('\'', names) && fields.Take(")") &&
           !PossibleSplits(names).empty();
  } else {
    read = read && fields.Quoted('\'', names);
  }
  if (!read || !fields.rest().empty()) return line.Damaged("a port");
  end.port.guid = entry.id.node;
  end.number = Raw(entry.id.port);
  entry.names = names;

  const CableFrom cable{entry.id, end.port.peer.value_or(PortId{})};
  if (const Entry* first = Find(cable)) {
    const std::optional<PortId>& peer = first->end.port.peer;
    if (first->end.port == end.port && first->names == names) return absl::OkStatus();
    if (entry.kind == NodeKind::kSwitch || !peer || !end.port.peer || peer == end.port.peer) {
      return line.Error(fmt::format("port {} of {} is given twice, and differently at line {}",
                                    end.number, ToString(entry.id.node), first->end.line));
    }
    entry.duplicate_index = duplicates_.size() + 1;
  }
  if (entries_.size() == kMaxDumpPorts) return line.TooMany(kMaxDumpPorts, "ports");
  const Entry& kept = entries_.emplace_back(std::move(entry));
  if (!index_.emplace(kept.id, &kept).second) duplicates_.emplace(cable, &kept);
  return absl::OkStatus();
}

const PortList::Entry* PortList::Find(const CableFrom& cable) const {
  if (const auto found = duplicates_.find(cable); found != duplicates_.end()) return found->second;
  const auto first = index_.find(cable.first);
  return first == index_.end() ? nullptr : first->second;
}

std::string_view PortList::DescriptionOf(const Entry& entry) const {
  if (!entry.end.port.peer) return entry.names;
  const std::vector<Names> splits = PossibleSplits(entry.names);
  const Entry* other = Find({*entry.end.port.peer, entry.id});
  for (const auto& [own, peers] : splits) {
    // The other end's line has the two descriptions the other way round.
    if (other && other->names.starts_with(peers) && other->names.ends_with(own)) return own;
  }
  return splits.front().first;
}

absl::StatusOr<Dump> PortList::Finish(std::string_view file) const {
  // Group the ports into nodes. A switch's ports share a GUID. An adapter's ports share a
  // description, and have consecutive GUIDs.
  using Key = std::tuple<std::size_t, NodeKind, std::uint64_t, std::string_view>;
  std::map<Key, std::vector<const Entry*>> nodes;
  for (const Entry& entry : entries_) {
    const std::uint64_t guid = Raw(entry.id.node);
    const bool shared = entry.kind == NodeKind::kSwitch;
    nodes[{entry.duplicate_index, entry.kind, shared ? guid : guid - entry.end.number,
           shared ? "" : DescriptionOf(entry)}]
        .push_back(&entry);
    if (nodes.size() > kMaxDumpNodes) {
      return Line{file, entry.end.line}.TooMany(kMaxDumpNodes, "nodes");
    }
  }
  absl::flat_hash_map<const Entry*, Guid> node_of;
  for (auto& [key, ports] : nodes) {
    std::ranges::sort(ports, {}, [](const Entry* entry) { return entry->end.number; });
    for (const Entry* entry : ports) node_of[entry] = ports.front()->id.node;
  }

  DumpRecords records(file);
  for (const auto& [key, ports] : nodes) {
    const Entry& first = *ports.front();
    Node node{.guid = first.id.node,
              .kind = first.kind,
              .description = std::string(DescriptionOf(first)),
              .ports = {Port{}}};
    const bool is_switch = node.IsSwitch();
    if (is_switch) {
      node.ports[0] = {.guid = node.guid, .lid = first.end.port.lid, .state = PortState::kActive};
    }
    RETURN_IF_ERROR(records.AddNode(first.end.line, std::move(node), ports.back()->end.number));
    for (const Entry* entry : ports) {
      CableEnd end = entry->end;
      if (!end.port.peer) continue;
      if (is_switch) {
        end.port.guid = {};
        end.port.lid = {};
      }
      Guid& peer = end.port.peer->node;
      end.peer_port_guid = peer;
      if (const Entry* far = Find({*end.port.peer, entry->id})) peer = node_of.at(far);
      RETURN_IF_ERROR(records.AddCable(std::move(end)));
    }
  }
  return std::move(records).Finish();
}

}  // namespace mapperd
