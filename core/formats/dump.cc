#include "core/formats/dump.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/formats/dump_records.h"
#include "core/formats/port_list.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr int kMaxLmc = 7;

// "S-0002c903007b78b0", with the quotes.
bool TakeNodeId(Fields& fields, NodeKind& kind, Guid& guid) {
  return TakeKind(fields, &KindSpelling::id_prefix, kind) && TakeGuid(fields, guid) &&
         fields.Take("\"");
}

// "(2c9030004e939)", or nothing.
bool TakePortGuid(Fields& fields, Guid& guid) {
  return !fields.Take("(") || (TakeGuid(fields, guid) && fields.Take(")"));
}

// "[12]". With -g, ibnetdiscover may add "[ext 3]", which is the chassis's label for the port.
template <typename T>
bool TakePortNumber(Fields& fields, T& number) {
  unsigned label = 0;
  return fields.Take("[") && fields.Number(number) && fields.Take("]") &&
         (!fields.Take("[") || (fields.Take("ext") && fields.Number(label) && fields.Take("]")));
}

// "lid 27 lmc 0".
bool TakeAddress(Fields& fields, Port& port) {
  return fields.Take("lid") && TakeLid(fields, port.lid) && fields.Take("lmc") &&
         fields.Number(port.lmc) && port.lmc <= kMaxLmc;
}

// Whether the text looks like a node's or a cable's line. A warning may quote a node id too, but
// has no port or comment after it.
bool HoldsNodeId(std::string_view text) {
  for (std::size_t at = text.find('"'); at != std::string_view::npos; at = text.find('"', at + 1)) {
    Fields fields(text.substr(at));
    NodeKind kind{};
    Guid guid{};
    if (TakeNodeId(fields, kind, guid) && (fields.Take("[") || fields.Take("#"))) return true;
  }
  return false;
}

// A bracket alone is not enough: a prompt or a shell's job message may start with one too.
bool StartsAsCable(Fields fields) {
  unsigned number = 0;
  if (!fields.Take("[") || !fields.Number(number)) return false;
  return fields.rest().empty() || (fields.Take("]") && (fields.rest().empty() || fields.Take("(") ||
                                                        fields.Take("\"") || fields.Take("[")));
}

bool StartsAsNode(Fields fields) {
  NodeKind kind{};
  unsigned ports = 0;
  return TakeKind(fields, &KindSpelling::record, kind) && fields.Number(ports) &&
         (fields.rest().empty() || fields.Take("\""));
}

// Finds duplicate node GUIDs from the progress lines that `ibnetdiscover -s` prints. ibnetdiscover
// identifies a node by its GUID. So a second node with that GUID takes over the first node's
// cables, and the dump looks consistent. The progress lines show which GUID really answered behind
// each port.
class ProgressLines {
 public:
  // "slid 0; dlid 0; 0,1,2 -> new Channel Adapter {001175000077f23e} portnum 1 ...".
  void Read(Fields fields) {
    std::string_view route;
    while (!fields.rest().empty() && !fields.Take("->")) route = fields.Word();
    const bool is_new = fields.Take("new");
    while (!fields.rest().empty() && !fields.Take("{")) fields.Word();
    Guid node{};
    if (!TakeGuid(fields, node) || !fields.Take("}")) return;
    if (route == "0") *this = {};  // Another run starts.
    if (replies_.size() + reached_.size() >= kMaxDumpPorts) return;
    if (is_new) reached_.emplace(route, node);
    const std::size_t comma = route.rfind(',');
    const auto from = reached_.find(std::string(route.substr(0, comma)));
    std::uint8_t port = 0;
    if (comma == std::string_view::npos || from == reached_.end() ||
        !Fields(route.substr(comma + 1)).Number(port)) {
      return;
    }
    replies_.push_back({node, {from->second, PortNum{port}}});
    if (is_new) found_from_.emplace(node, replies_.back().behind);
    ++times_[node];
  }

  // Adds a duplicate for each reply that `dump` contradicts.
  void AddDuplicates(Dump& dump) const {
    for (const auto& [node, behind] : replies_) {
      const Port* port = dump.fabric.Find(behind);
      if (port == nullptr || !dump.fabric.RowOf(behind.node)) continue;
      // ibnetdiscover never probes the port through which it entered a switch. A reply from behind
      // that port therefore means that a duplicate has taken over the cable.
      const auto entry = found_from_.find(behind.node);
      const bool leads_back = entry != found_from_.end() && port->peer == entry->second;
      if (!port->peer || leads_back) {
        const bool is_plug = !port->peer && node == behind.node;
        if (times_.at(node) > 1 && !is_plug) dump.duplicates.push_back({node, behind});
      } else if (const Guid peer = port->peer->node;
                 peer != node && dump.fabric.RowOf(peer) && times_.contains(peer)) {
        dump.duplicates.push_back({behind.node, *port->peer});
      }
    }
  }

 private:
  struct Reply {
    Guid node;
    PortId behind;
  };

  absl::flat_hash_map<std::string, Guid> reached_;  // By the directed route that found each node.
  absl::flat_hash_map<Guid, PortId> found_from_;
  absl::flat_hash_map<Guid, int> times_;  // How often each GUID has answered.
  std::vector<Reply> replies_;
};

// Reads ibnetdiscover's usual form: for each node some "key=value" lines, a line that names the
// node, and a line for each of its cables.
class DumpReader {
 public:
  explicit DumpReader(std::string_view file) : file_(file), records_(file) {}

  absl::Status Read(const Line& line) {
    last_line_ = line.number;
    Fields fields(line.text);
    if (fields.Take("#")) {
      if (fields.Word() != kNote || ReadNote(fields)) return absl::OkStatus();
      return line.Damaged("a note of mapperd's");
    }
    if (fields.Take("DR path")) {
      progress_.Read(fields);
      return absl::OkStatus();
    }
    if (StartsAsCable(fields)) return ReadCable(line);
    if (StartsAsNode(fields)) return ReadNode(line);
    if (const std::optional<bool> read = ReadKey(fields)) {
      return *read ? absl::OkStatus() : line.Damaged("a node's ids");
    }
    if (PortList::Resembles(line.text)) return port_list_.Read(line);
    return HoldsNodeId(line.text) ? line.Damaged("a node or a cable") : absl::OkStatus();
  }

  absl::StatusOr<Dump> Finish() && {
    if (records_.empty() && port_list_.empty()) {
      return Line{file_, last_line_}.Error(
          "no fabric found: expected the output of ibnetdiscover or ibnetdiscover -p");
    }
    // A log may hold both forms. The usual form has more information than the -p form.
    ASSIGN_OR_RETURN(Dump dump,
                     records_.empty() ? port_list_.Finish(file_) : std::move(records_).Finish());
    progress_.AddDuplicates(dump);
    std::vector<Duplicate>& all = dump.duplicates;
    std::ranges::sort(all, {},
                      [](const Duplicate& one) { return std::pair(one.node, one.behind); });
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return dump;
  }

 private:
  // The values from the lines that precede a node's own line.
  struct Heading {
    std::uint64_t vendor_id = 0;
    std::uint64_t device_id = 0;
    std::uint64_t system_image = 0;
    std::optional<Guid> guid;
    std::optional<Guid> port_guid;
    std::optional<std::string> description;
    std::string mapped_name;
  };

  // Reads a "key=value" line. Returns nothing for any other line, and otherwise whether it was
  // valid.
  std::optional<bool> ReadKey(Fields fields) {
    const auto value = [&](std::uint64_t& number, int bits) {
      return fields.Take("=") && fields.Hex(number) && (bits == 64 || number >> bits == 0);
    };
    bool read = false;
    NodeKind kind{};
    if (fields.Take("vendid")) {
      read = value(heading_.vendor_id, 24);
    } else if (fields.Take("devid")) {
      read = value(heading_.device_id, 16);
    } else if (fields.Take("sysimgguid")) {
      read = value(heading_.system_image, 64);
    } else if (TakeKind(fields, &KindSpelling::guid_key, kind)) {
      read =
          fields.Take("=") && TakeGuid(fields, heading_.guid.emplace()) &&
          (!fields.rest().starts_with('(') || TakePortGuid(fields, heading_.port_guid.emplace()));
    } else {
      return std::nullopt;
    }
    return read && (fields.rest().empty() || fields.Take("#"));
  }

  bool ReadNote(Fields fields) {
    has_notes_ = true;
    if (fields.Take("links")) {
      const std::string_view state = fields.Word();
      for (const PortState known : {PortState::kInit, PortState::kArmed, PortState::kActive}) {
        if (state == ToString(known)) state_ = known;
      }
      return state == ToString(state_) && fields.Take("mtu") && fields.Number(mtu_);
    }
    const std::string_view key = fields.Word();
    if (key != "description" && key != "name") return true;  // Ignore keys from later releases.
    const std::string hex(fields.rest());
    if (hex.size() % 2 != 0 || !std::ranges::all_of(hex, absl::ascii_isxdigit)) return false;
    if (key == "description" && !heading_.description) heading_.description.emplace();
    (key == "name" ? heading_.mapped_name : *heading_.description) += absl::HexStringToBytes(hex);
    return true;
  }

  absl::Status ReadNode(const Line& line) {
    Heading heading = std::exchange(heading_, {});
    Node node{.system_image = Guid{heading.system_image},
              .vendor_id = static_cast<std::uint32_t>(heading.vendor_id),
              .device_id = static_cast<std::uint16_t>(heading.device_id),
              .mapped_name = std::move(heading.mapped_name),
              .ports = {Port{}}};
    Fields fields(line.text);
    unsigned ports = 0;
    std::string_view description;
    bool read = TakeKind(fields, &KindSpelling::record, kind_) && fields.Number(ports) &&
                TakeNodeId(fields, node.kind, node.guid) && node.kind == kind_ &&
                fields.Take("#") && fields.Quoted('"', description);
    if (read && node.IsSwitch()) {
      node.enhanced_port0 = fields.Take("enhanced");
      node.ports[0] = {.guid = heading.port_guid.value_or(node.guid), .state = PortState::kActive};
      read = (node.enhanced_port0 || fields.Take("base")) && fields.Take("port") &&
             fields.Take("0") && TakeAddress(fields, node.ports[0]);
    }
    if (!read || !(fields.rest().empty() || fields.Take("(scp)"))) return line.Damaged("a node");
    if (heading.guid && heading.guid != node.guid) {
      return line.Error(fmt::format("this node is {}, but the lines above it are those of {}",
                                    ToString(node.guid), ToString(*heading.guid)));
    }
    node.description = heading.description.value_or(std::string(description));
    return records_.AddNode(line.number, std::move(node), ports);
  }

  absl::Status ReadCable(const Line& line) {
    Fields fields(line.text);
    CableEnd end{.line = line.number, .port = {.state = state_, .mtu = mtu_}};
    PortId& peer = end.port.peer.emplace();
    std::uint8_t peer_port = 0;
    std::string_view peer_name;
    bool read = TakePortNumber(fields, end.number);
    const bool of_adapter = fields.rest().starts_with('(');
    read = read && TakePortGuid(fields, end.port.guid) &&
           TakeNodeId(fields, end.peer_kind, peer.node) && TakePortNumber(fields, peer_port) &&
           TakePortGuid(fields, end.peer_port_guid) && fields.Take("#") &&
           (!of_adapter || TakeAddress(fields, end.port)) && fields.Quoted('"', peer_name) &&
           fields.Take("lid") && TakeLid(fields, end.peer_lid) && TakeRate(fields, end.port);
    if (!read) return line.Damaged("a cable");
    if (heading_.guid || (!records_.empty() && of_adapter == (kind_ == NodeKind::kSwitch))) {
      return line.Error("the Switch, Ca or Rt line above this cable is missing");
    }
    peer.port = PortNum{peer_port};
    if (end.peer_kind != NodeKind::kSwitch && !has_notes_) end.peer_name = peer_name;
    return records_.AddCable(std::move(end));
  }

  std::string_view file_;
  int last_line_ = 1;
  DumpRecords records_;
  PortList port_list_;
  ProgressLines progress_;
  Heading heading_;
  NodeKind kind_ = NodeKind::kAdapter;  // Of the node whose cables come next.
  bool has_notes_ = false;
  PortState state_ = PortState::kActive;
  std::uint16_t mtu_ = 0;
};

// The size of NodeDescription. This limit also keeps each line within the 255 bytes that ibsim
// reads at once. ibsim would take the rest of a longer line for a new line.
constexpr std::size_t kDescriptionBytes = 64;

// ibsim ends a description at its first quote, and reads '=' in a cable's line as an option.
std::string SanitizedForIbsim(std::string_view description, bool in_cable_line) {
  std::string text = Printable(description).substr(0, kDescriptionBytes);
  // The cut may have split a character.
  while (Printable(text) != text) text.pop_back();
  std::ranges::replace(text, '"', '\'');
  if (in_cable_line) std::ranges::replace(text, '=', ':');
  return text;
}

std::string Id(const Node& node) {
  return fmt::format("{}{:016x}\"", kKindSpellings[Raw(node.kind)].id_prefix, Raw(node.guid));
}

int LidOf(const Port& port) { return IsUnicast(port.lid) ? Raw(port.lid) : 0; }

class DumpWriter {
 public:
  explicit DumpWriter(const Fabric& fabric) : fabric_(fabric) {
    for (const Node& node : fabric.nodes())
      names_.push_back(SanitizedForIbsim(node.description, true));
  }

  std::string Write() && {
    Print("#\n# Topology file: generated by mapperd\n#\n");
    for (const NodeKind kind : {NodeKind::kSwitch, NodeKind::kAdapter, NodeKind::kRouter}) {
      for (const Node& node : fabric_.nodes()) {
        if (node.kind == kind && !node.absent_since) WriteNode(node);
      }
    }
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void Print(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  void WriteBytes(std::string_view key, const std::string& bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += kDescriptionBytes) {
      Print("# {} {} {}\n", kNote, key,
            absl::BytesToHexString(bytes.substr(at, kDescriptionBytes)));
    }
  }

  void WriteNode(const Node& node) {
    const KindSpelling& spelling = kKindSpellings[Raw(node.kind)];
    const std::string description = SanitizedForIbsim(node.description, false);
    Print("\n");
    if (description != node.description) WriteBytes("description", node.description);
    WriteBytes("name", node.mapped_name);
    Print("vendid={:#x}\ndevid={:#x}\n", node.vendor_id, node.device_id);
    if (node.system_image != Guid{}) Print("sysimgguid={:#x}\n", Raw(node.system_image));
    Print("{}={:#x}", spelling.guid_key, Raw(node.guid));
    if (node.IsSwitch()) Print("({:x})", Raw(node.ports[0].guid));
    Print("\n{}\t{} {}\t\t# \"{}\"", spelling.record, node.ports.size() - 1, Id(node), description);
    if (node.IsSwitch()) {
      Print(" {} port 0 lid {} lmc {}", node.enhanced_port0 ? "enhanced" : "base",
            LidOf(node.ports[0]), node.ports[0].lmc);
    }
    Print("\n");
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      if (node.ports[number].LinkIsUp()) WriteCable(node, number);
    }
  }

  void WriteCable(const Node& node, std::size_t number) {
    const Port& port = node.ports[number];
    const Node& peer = *fabric_.Find(port.peer->node);
    const Port& address = peer.IsSwitch() ? peer.ports[0] : peer.port(port.peer->port);
    if (const auto link = std::pair(port.state, port.mtu); std::exchange(link_, link) != link) {
      Print("# {} links {} mtu {}\n", kNote, ToString(port.state), port.mtu);
    }
    Print("[{}]", number);
    if (!node.IsSwitch()) Print("({:x}) ", Raw(port.guid));
    Print("\t{}[{}]", Id(peer), Raw(port.peer->port));
    if (!peer.IsSwitch()) Print("({:x}) ", Raw(address.guid));
    Print("\t\t# ");
    if (!node.IsSwitch()) Print("lid {} lmc {} ", LidOf(port), port.lmc);
    Print("\"{}\" lid {} {}{}\n", names_[&peer - fabric_.nodes().data()], LidOf(address),
          port.lanes == 0 ? "??" : fmt::format("{}x", port.lanes),
          port.speed == Speed::kUnknown ? "???" : ToString(port.speed));
  }

  const Fabric& fabric_;
  std::vector<std::string> names_;  // Each node's description, as a cable's line gives it.
  // The state and MTU in the last note. They apply to every cable until the next note.
  std::pair<PortState, std::uint16_t> link_{PortState::kDown, 0};
  std::string text_;
};

}  // namespace

absl::StatusOr<Dump> ParseDumpWithDuplicates(std::string_view name, std::string_view text) {
  DumpReader reader(name);
  RETURN_IF_ERROR(
      ReadLines(name, text, kMaxDumpBytes, std::bind_front(&DumpReader::Read, &reader)));
  return std::move(reader).Finish();
}

absl::StatusOr<Fabric> ParseDump(std::string_view name, std::string_view text) {
  ASSIGN_OR_RETURN(Dump dump, ParseDumpWithDuplicates(name, text));
  if (dump.duplicates.empty()) return std::move(dump.fabric);
  const Duplicate& first = dump.duplicates.front();
  return absl::InvalidArgumentError(
      fmt::format("{}: the GUID {} is used twice, once behind {}; 'mapctl doctor' on this file "
                  "lists the duplicates",
                  Printable(name), ToString(first.node), DisplayName(dump.fabric, first.behind)));
}

std::string FormatDump(const Fabric& fabric) { return DumpWriter(fabric).Write(); }

}  // namespace mapperd
