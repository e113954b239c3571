// Implements the functions that describe a snapshot and each of its hosts: the host's ports, its
// addresses, and its place in the fabric.
#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

static_assert(int{layout::Address::kFabric} == MAPC_NETWORK_FABRIC &&
              int{layout::Address::kOtherSubnet} == MAPC_NETWORK_OTHER_SUBNET);
static_assert(layout::kPortDown == MAPC_PORT_DOWN && layout::kPortActive == MAPC_PORT_ACTIVE);
static_assert(layout::kHostUnknown == MAPC_HOST_UNKNOWN && layout::kHostUp == MAPC_HOST_UP &&
              layout::kHostDown == MAPC_HOST_DOWN && layout::kHostDrained == MAPC_HOST_DRAINED);

// Returns null if the text is damaged. MappedFile has checked that a zero byte follows the text.
const char* CString(const layout::MappedFile& file, layout::Text text) {
  const std::optional<std::string_view> read = file.Read(text);
  return read ? read->data() : nullptr;  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

// Whether a section has `count` records from index `first`. Callers size their arrays by the counts
// that we return, so a damaged count must not reach them.
bool HasRecords(const layout::MappedFile& file, Kind kind, std::uint64_t first,
                std::uint64_t count) {
  return first + count <= file.Count(kind);
}

// Holds an index if exactly one was added, and otherwise kNone.
struct UniqueMatch {
  std::uint32_t index = kNone;
  std::uint32_t matches = 0;

  void Add(std::uint32_t candidate) { index = ++matches == 1 ? candidate : kNone; }
};

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_snapshot_info(const mapc_snapshot* snapshot, mapc_info* info, size_t size) {
  if (!snapshot || !info || size < MAPC_SIZE_UP_TO(mapc_info, hosts)) return MAPC_ERR_INVALID;
  MAPC_READ(subnet, ReadIfAny<layout::Subnet>(snapshot->hosts, Kind::kSubnet, 0));
  return Fill(mapc_info{.cluster = CString(snapshot->root_file, snapshot->root.cluster),
                        .epoch = snapshot->root.epoch,
                        .changed_at_ms = snapshot->root.changed_at_ms,
                        .confirmed_at_ms = snapshot->root.confirmed_at_ms,
                        .installed = snapshot->root.installed != 0,
                        .hosts = static_cast<std::uint32_t>(snapshot->hosts.Count(Kind::kHosts)),
                        .subnet_prefix = subnet.prefix,
                        .adaptive_switches = snapshot->states.Count(Kind::kAdaptiveRows)},
              info, size);
}

mapc_status mapc_snapshot_host(const mapc_snapshot* snapshot, uint32_t index, mapc_host* host,
                               size_t size) {
  if (!snapshot || !host || size < MAPC_SIZE_UP_TO(mapc_host, state)) return MAPC_ERR_INVALID;
  layout::Host stored;
  MAPC_RETURN_IF_ERROR(ReadHost(*snapshot, index, stored));
  const char* name = CString(snapshot->hosts, stored.name);
  MAPC_READ(state, HostStateOf(*snapshot, stored));
  MAPC_READ(place, ReadIfAny<layout::Place>(snapshot->hosts, Kind::kPlaces, index));
  MAPC_READ(incarnation, ReadIfAny<std::uint64_t>(snapshot->states, Kind::kIncarnations, index));
  if (!name || !HasRecords(snapshot->hosts, Kind::kPorts, stored.first_port, stored.ports) ||
      !HasRecords(snapshot->hosts, Kind::kAddresses, place.first_address, place.addresses)) {
    return MAPC_ERR_DAMAGED;
  }
  return Fill(mapc_host{.name = name,
                        .name_source = stored.name_source,
                        .present = state != MAPC_HOST_DOWN,
                        .ports = stored.ports,
                        .state = state,
                        .incarnation = incarnation,
                        .addresses = place.addresses,
                        .has_agent = place.has_agent},
              host, size);
}

mapc_status mapc_snapshot_port(const mapc_snapshot* snapshot, uint32_t host, uint32_t index,
                               mapc_port* port, size_t size) {
  if (!snapshot || !port || size < MAPC_SIZE_UP_TO(mapc_port, drained)) return MAPC_ERR_INVALID;
  layout::Host owner;
  MAPC_RETURN_IF_ERROR(ReadHost(*snapshot, host, owner));
  if (index >= owner.ports) return MAPC_ERR_INVALID;
  const layout::MappedFile& file = snapshot->hosts;
  const std::uint32_t at = owner.first_port + index;
  MAPC_READ(stored, file.Read<layout::Port>(Kind::kPorts, at));
  MAPC_READ(state, StateOf(*snapshot, at));
  MAPC_READ(is_drained, IsDrained(*snapshot, at));
  MAPC_READ(detail, DetailOf(*snapshot, at));
  MAPC_READ(keys, KeysOf(*snapshot, at));
  constexpr int kMaxLmc = 7;
  if (stored.lmc > kMaxLmc || !HasRecords(file, Kind::kKeys, keys.first_key, keys.keys)) {
    return MAPC_ERR_DAMAGED;
  }
  const bool has_leaf = stored.row != kNone;
  MAPC_READ(leaf, has_leaf ? file.Read<layout::Leaf>(Kind::kLeaves, stored.row) : layout::Leaf{});
  const mapc_port result{.guid = stored.guid,
                         .node_guid = stored.node,
                         .leaf_guid = leaf.guid,
                         .leaf_name = CString(file, leaf.name),
                         .device = CString(file, stored.device),
                         .megabits_per_second = stored.megabits_per_second,
                         .mtu = stored.mtu,
                         .lid = stored.lid,
                         .lmc = stored.lmc,
                         .state = state,
                         .number = stored.number,
                         .leaf_port = has_leaf ? stored.switch_port : std::uint8_t{0},
                         .has_verbs = detail.has_verbs != 0,
                         .drained = is_drained,
                         .pci_address = CString(file, detail.pci_address),
                         .numa_node = detail.numa_node,
                         .pkeys = keys.keys};
  if (!result.leaf_name || !result.device || !result.pci_address) return MAPC_ERR_DAMAGED;
  return Fill(result, port, size);
}

mapc_status mapc_snapshot_address(const mapc_snapshot* snapshot, uint32_t host, uint32_t index,
                                  mapc_address* address, size_t size) {
  if (!snapshot || !address || size < MAPC_SIZE_UP_TO(mapc_address, is_ipv6) ||
      host >= snapshot->hosts.Count(Kind::kHosts)) {
    return MAPC_ERR_INVALID;
  }
  const layout::MappedFile& file = snapshot->hosts;
  MAPC_READ(place, ReadIfAny<layout::Place>(file, Kind::kPlaces, host));
  if (index >= place.addresses) return MAPC_ERR_INVALID;
  MAPC_READ(stored, file.Read<layout::Address>(Kind::kAddresses, place.first_address + index));
  MAPC_READ(owner, file.Read<layout::Host>(Kind::kHosts, host));
  const char* interface = CString(file, stored.interface);
  const char* text = CString(file, stored.text);
  if (!interface || !text || (stored.port != kNone && stored.port >= owner.ports)) {
    return MAPC_ERR_DAMAGED;
  }
  return Fill(mapc_address{.interface = interface,
                           .text = text,
                           .prefix_length = stored.prefix_length,
                           .network = stored.network,
                           .port = stored.port,
                           .is_ipv6 = std::strchr(text, ':') != nullptr},
              address, size);
}

mapc_status mapc_snapshot_pkey(const mapc_snapshot* snapshot, uint64_t port_guid, uint32_t index,
                               uint16_t* pkey) {
  if (!snapshot || !pkey) return MAPC_ERR_INVALID;
  FoundPort port;
  MAPC_RETURN_IF_ERROR(FindHostPort(*snapshot, port_guid, port));
  MAPC_READ(table, KeysOf(*snapshot, port.index));
  if (table.keys == 0) return MAPC_ERR_UNKNOWN;
  if (index >= table.keys) return MAPC_ERR_INVALID;
  MAPC_READ(key, snapshot->hosts.Read<layout::Key>(Kind::kKeys, table.first_key + index));
  *pkey = key.pkey;
  return MAPC_OK;
}

mapc_status mapc_snapshot_places(const mapc_snapshot* snapshot, const char* const* names,
                                 size_t count, mapc_place* places, size_t size) {
  if (!snapshot || (count > 0 && (!names || !places)) ||
      size < MAPC_SIZE_UP_TO(mapc_place, state)) {
    return MAPC_ERR_INVALID;
  }
  for (std::size_t i = 0; i < count; ++i) {
    mapc_place place{MAPC_NONE, MAPC_NONE, MAPC_NONE, MAPC_NONE, MAPC_HOST_UNKNOWN};
    const mapc_status status = mapc_snapshot_find_name(snapshot, names[i], &place.host);
    if (status != MAPC_OK && status != MAPC_ERR_UNKNOWN_HOST) return status;
    if (status == MAPC_OK) {
      MAPC_READ(host, snapshot->hosts.Read<layout::Host>(Kind::kHosts, place.host));
      MAPC_READ(state, HostStateOf(*snapshot, host));
      MAPC_READ(stored, ReadIfAny<layout::Place>(snapshot->hosts, Kind::kPlaces, place.host));
      place = {place.host, stored.leaf, stored.pod, stored.order, state};
    }
    Fill(place, reinterpret_cast<char*>(places) + i * size, size);
  }
  return MAPC_OK;
}

mapc_status mapc_snapshot_rail_peer(const mapc_snapshot* snapshot, uint64_t port_guid,
                                    uint32_t peer, uint32_t* port) {
  if (!snapshot || !port) return MAPC_ERR_INVALID;
  FoundPort own;
  layout::Host host;
  MAPC_RETURN_IF_ERROR(FindHostPort(*snapshot, port_guid, own));
  MAPC_RETURN_IF_ERROR(ReadHost(*snapshot, peer, host));
  MAPC_READ(own_detail, DetailOf(*snapshot, own.index));
  UniqueMatch itself, in_subnet, on_leaf, on_rail;
  for (std::uint32_t i = 0; i < host.ports; ++i) {
    MAPC_READ(stored, snapshot->hosts.Read<layout::Port>(Kind::kPorts, host.first_port + i));
    MAPC_READ(detail, DetailOf(*snapshot, host.first_port + i));
    in_subnet.Add(i);
    if (stored.guid == port_guid) itself.Add(i);
    if (own.row != kNone && stored.row == own.row) on_leaf.Add(i);
    if (own_detail.rail != kNone && detail.rail == own_detail.rail) on_rail.Add(i);
  }
  for (const UniqueMatch& choice : {itself, in_subnet, on_leaf, on_rail}) {
    if (choice.index == kNone) continue;
    *port = choice.index;
    return MAPC_OK;
  }
  return MAPC_ERR_UNKNOWN;
}
