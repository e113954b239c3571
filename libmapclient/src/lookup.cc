// The functions that read a snapshot. None allocates, so none can throw.
#include <algorithm>
#include <cstddef>

#include "libmapclient/src/snapshot.h"

namespace {

namespace layout = mapperd::layout;
using layout::Found;
using layout::FoundPort;
using layout::Kind;
using layout::kNone;

constexpr std::uint8_t kNoRoute = 255;

// The structs' sizes in the first release, which every caller has at least.
constexpr std::size_t kLeastInfo = offsetof(mapc_info, hosts) + sizeof(mapc_info::hosts);
constexpr std::size_t kLeastHost = offsetof(mapc_host, reserved) + sizeof(mapc_host::reserved);
constexpr std::size_t kLeastPort = offsetof(mapc_port, reserved) + sizeof(mapc_port::reserved);

// MappedFile has checked the zero byte that follows each text.
const char* CString(std::string_view text) {
  return text.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

template <typename Struct>
mapc_status Fill(const Struct& value, Struct* out, std::size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof(value)));
  return MAPC_OK;
}

mapc_status StatusOf(Found found, mapc_status absent) {
  return found == Found::kYes ? MAPC_OK : found == Found::kNo ? absent : MAPC_ERR_DAMAGED;
}

mapc_status FindHost(const layout::MappedFile& file, std::string_view name, std::uint32_t& found) {
  const auto judge = [&](std::uint32_t index) {
    const auto host = file.Read<layout::Host>(Kind::kHosts, index);
    const auto text = host ? file.Read(host->name) : std::nullopt;
    if (!text) return Found::kDamaged;
    if (!layout::SameName(*text, name)) return Found::kNo;
    found = index;
    return Found::kYes;
  };
  return StatusOf(Probe(file, Kind::kHostsByName, layout::HashName(name), judge),
                  MAPC_ERR_UNKNOWN_HOST);
}

mapc_status FindGuid(const mapc_snapshot& snapshot, std::uint64_t guid, FoundPort& found) {
  return StatusOf(FindPort(snapshot.hosts, guid, found), MAPC_ERR_UNKNOWN_PORT);
}

std::optional<std::uint8_t> StateOf(const mapc_snapshot& snapshot, std::uint32_t port) {
  return snapshot.states.Read<std::uint8_t>(Kind::kPortStates, port);
}

mapc_status Locate(const layout::MappedFile& file, const FoundPort& found, std::uint32_t* host,
                   std::uint32_t* port) {
  if (found.host == kNone) return MAPC_ERR_UNKNOWN_HOST;
  const auto owner = file.Read<layout::Host>(Kind::kHosts, found.host);
  if (!owner || found.index - owner->first_port >= owner->ports) return MAPC_ERR_DAMAGED;
  *host = found.host;
  if (port) *port = found.index - owner->first_port;
  return MAPC_OK;
}

// A record of the tables file, unless a search has found that the overlay replaces it.
template <typename Record>
std::optional<Record> ReadOverlaid(const mapc_snapshot& snapshot, Kind kind, std::uint64_t index,
                                   std::optional<std::uint32_t> in_overlay) {
  if (!in_overlay) return std::nullopt;
  return in_overlay == kNone ? snapshot.tables.Read<Record>(kind, index)
                             : snapshot.overlay.Read<Record>(kind, *in_overlay);
}

mapc_status NoRouteAt(const layout::MappedFile& overlay, std::uint32_t row) {
  const auto unread = overlay.Search(Kind::kUnreadRows, row);
  if (!unread) return MAPC_ERR_DAMAGED;
  return unread == kNone ? MAPC_ERR_UNREACHABLE : MAPC_ERR_UNREAD_TABLE;
}

// Follows the entries from one port's switch to another port, and counts cables between switches.
mapc_status Walk(const mapc_snapshot& snapshot, const layout::Port& from, const layout::Port& to,
                 std::uint32_t& cables) {
  const layout::MappedFile& overlay = snapshot.overlay;
  const std::uint64_t rows = snapshot.tables.Count(Kind::kSwitches);
  const auto changed = overlay.Search(Kind::kColumnIndexes, to.column);
  if (!changed) return MAPC_ERR_DAMAGED;
  std::optional<std::uint32_t> begin = 0, end = 0;  // The column's entries in the overlay.
  if (changed != kNone) {
    begin = overlay.Read<std::uint32_t>(Kind::kColumnStarts, *changed);
    end = overlay.Read<std::uint32_t>(Kind::kColumnStarts, *changed + 1);
  }
  if (!begin || !end) return MAPC_ERR_DAMAGED;
  std::uint32_t row = from.row;
  for (cables = 0; cables <= rows; ++cables) {
    const auto node = snapshot.tables.Read<layout::Switch>(Kind::kSwitches, row);
    const auto entry = ReadOverlaid<std::uint8_t>(
        snapshot, Kind::kEntries, to.column * rows + row,
        overlay.Search<std::uint16_t>(Kind::kEntryRows, row, *begin, *end));
    if (!node || !entry) return MAPC_ERR_DAMAGED;
    if (*entry == kNoRoute) return NoRouteAt(overlay, row);
    if (row == to.row && *entry == to.switch_port) return MAPC_OK;
    if (*entry >= node->cables) return MAPC_ERR_UNREACHABLE;
    const std::uint32_t index = node->first_cable + *entry;
    const auto cable = ReadOverlaid<layout::Cable>(snapshot, Kind::kCables, index,
                                                   overlay.Search(Kind::kCableIndexes, index));
    if (!cable) return MAPC_ERR_DAMAGED;
    if (cable->peer_row == kNone) return MAPC_ERR_UNREACHABLE;
    row = cable->peer_row;
  }
  return MAPC_ERR_UNREACHABLE;  // A forwarding loop.
}

}  // namespace

mapc_status mapc_snapshot_info(const mapc_snapshot* snapshot, mapc_info* info, size_t size) {
  if (!snapshot || !info || size < kLeastInfo) return MAPC_ERR_INVALID;
  return Fill({.cluster = CString(snapshot->cluster),
               .epoch = snapshot->root.epoch,
               .changed_at_ms = snapshot->root.changed_at_ms,
               .confirmed_at_ms = snapshot->root.confirmed_at_ms,
               .installed = snapshot->root.installed != 0,
               .hosts = static_cast<std::uint32_t>(snapshot->hosts.Count(Kind::kHosts))},
              info, size);
}

mapc_status mapc_snapshot_host(const mapc_snapshot* snapshot, uint32_t index, mapc_host* host,
                               size_t size) {
  if (!snapshot || !host || size < kLeastHost || index >= snapshot->hosts.Count(Kind::kHosts)) {
    return MAPC_ERR_INVALID;
  }
  const auto stored = snapshot->hosts.Read<layout::Host>(Kind::kHosts, index);
  const auto name = stored ? snapshot->hosts.Read(stored->name) : std::nullopt;
  if (!name) return MAPC_ERR_DAMAGED;
  bool present = false;
  for (std::uint32_t port = 0; port < stored->ports && !present; ++port) {
    const auto state = StateOf(*snapshot, stored->first_port + port);
    if (!state) return MAPC_ERR_DAMAGED;
    present = state != MAPC_PORT_DOWN;
  }
  return Fill({.name = CString(*name),
               .name_source = stored->name_source,
               .present = present,
               .ports = stored->ports},
              host, size);
}

mapc_status mapc_snapshot_port(const mapc_snapshot* snapshot, uint32_t host, uint32_t index,
                               mapc_port* port, size_t size) {
  if (!snapshot || !port || size < kLeastPort || host >= snapshot->hosts.Count(Kind::kHosts)) {
    return MAPC_ERR_INVALID;
  }
  const layout::MappedFile& file = snapshot->hosts;
  const auto owner = file.Read<layout::Host>(Kind::kHosts, host);
  if (!owner) return MAPC_ERR_DAMAGED;
  if (index >= owner->ports) return MAPC_ERR_INVALID;
  const auto stored = file.Read<layout::Port>(Kind::kPorts, owner->first_port + index);
  const auto device = stored ? file.Read(stored->device) : std::nullopt;
  const auto state = StateOf(*snapshot, owner->first_port + index);
  if (!device || !state) return MAPC_ERR_DAMAGED;
  mapc_port result{.guid = stored->guid,
                   .node_guid = stored->node,
                   .leaf_name = "",
                   .device = CString(*device),
                   .megabits_per_second = stored->megabits_per_second,
                   .mtu = stored->mtu,
                   .lid = stored->lid,
                   .lmc = stored->lmc,
                   .state = *state,
                   .number = stored->number};
  if (stored->row != kNone) {
    const auto leaf = file.Read<layout::Leaf>(Kind::kLeaves, stored->row);
    const auto name = leaf ? file.Read(leaf->name) : std::nullopt;
    if (!name) return MAPC_ERR_DAMAGED;
    result.leaf_guid = leaf->guid;
    result.leaf_name = CString(*name);
    result.leaf_port = stored->switch_port;
  }
  return Fill(result, port, size);
}

mapc_status mapc_snapshot_find_name(const mapc_snapshot* snapshot, const char* name,
                                    uint32_t* host) {
  if (!snapshot || !name || !host) return MAPC_ERR_INVALID;
  const std::string_view text = name;
  const std::size_t slash = snapshot->cluster.size();
  if (text.size() > slash && text[slash] == '/' &&
      layout::SameName(text.substr(0, slash), snapshot->cluster)) {
    const mapc_status status = FindHost(snapshot->hosts, text.substr(slash + 1), *host);
    if (status != MAPC_ERR_UNKNOWN_HOST) return status;
  }
  return FindHost(snapshot->hosts, text, *host);
}

mapc_status mapc_snapshot_find_guid(const mapc_snapshot* snapshot, uint64_t port_guid,
                                    uint32_t* host, uint32_t* port) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  FoundPort found;
  const mapc_status status = FindGuid(*snapshot, port_guid, found);
  return status == MAPC_OK ? Locate(snapshot->hosts, found, host, port) : status;
}

mapc_status mapc_snapshot_find_lid(const mapc_snapshot* snapshot, uint16_t lid, uint32_t* host,
                                   uint32_t* port) {
  if (!snapshot || !host) return MAPC_ERR_INVALID;
  const layout::MappedFile& file = snapshot->hosts;
  if (lid >= file.Count(Kind::kPortsByLid)) return MAPC_ERR_UNKNOWN_PORT;
  const auto index = file.Read<std::uint32_t>(Kind::kPortsByLid, lid);
  if (index == kNone) return MAPC_ERR_UNKNOWN_PORT;
  const auto stored = index ? file.Read<layout::Port>(Kind::kPorts, *index) : std::nullopt;
  return stored ? Locate(file, {*stored, *index}, host, port) : MAPC_ERR_DAMAGED;
}

mapc_status mapc_snapshot_hops(const mapc_snapshot* snapshot, uint64_t src, uint64_t dst,
                               uint32_t* hops) {
  if (!snapshot || !hops) return MAPC_ERR_INVALID;
  FoundPort from, to;
  mapc_status status = FindGuid(*snapshot, src, from);
  if (status == MAPC_OK) status = FindGuid(*snapshot, dst, to);
  if (status != MAPC_OK) return status;
  const auto from_state = StateOf(*snapshot, from.index), to_state = StateOf(*snapshot, to.index);
  if (!from_state || !to_state) return MAPC_ERR_DAMAGED;
  const bool up = from_state != MAPC_PORT_DOWN && to_state != MAPC_PORT_DOWN;
  if (src == dst || (up && from.peer == dst)) {
    *hops = src == dst ? 0 : 1;
    return MAPC_OK;
  }
  if (!up || from.row == kNone || to.column == kNone) return MAPC_ERR_UNREACHABLE;
  std::uint32_t cables = 0;
  status = Walk(*snapshot, from, to, cables);
  if (status == MAPC_OK) *hops = cables + (from.switch_port != 0) + (to.switch_port != 0);
  return status;
}
