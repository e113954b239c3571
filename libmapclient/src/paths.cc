// Follows routes through the forwarding tables, and builds path records from them as OpenSM's SA
// does.
#include "core/fabric/pkey_bits.h"
#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

using mapperd::SamePartition;

constexpr std::uint8_t kNoRoute = 255;

// The length of a route, and the lowest rate and MTU of its links. An unknown rate or MTU is 0, so
// one unknown link makes the result unknown.
struct RouteMetrics {
  std::uint32_t hops = 0;
  std::uint32_t megabits_per_second = UINT32_MAX;
  std::uint16_t mtu = UINT16_MAX;
  std::uint8_t rate = UINT8_MAX;

  void AddLink(const auto& link) {
    megabits_per_second = std::min(megabits_per_second, link.megabits_per_second);
    mtu = std::min(mtu, link.mtu);
    rate = std::min(rate, link.rate);
  }
};

// Reads a record of the tables file, or its replacement in the overlay. `in_overlay` is the result
// of searching the overlay for it.
template <typename Record>
std::optional<Record> ReadOverlaid(const mapc_snapshot& snapshot, Kind kind, std::uint64_t index,
                                   std::optional<std::uint32_t> in_overlay) {
  if (!in_overlay) return std::nullopt;
  return in_overlay == kNone ? snapshot.tables.Read<Record>(kind, index)
                             : snapshot.overlay.Read<Record>(kind, *in_overlay);
}

mapc_status NoRouteAt(const layout::MappedFile& overlay, std::uint32_t row) {
  MAPC_READ(unread, overlay.Search(Kind::kUnreadRows, row));
  return unread == kNone ? MAPC_ERR_UNREACHABLE : MAPC_ERR_UNREAD_TABLE;
}

// Follows the LFT entries of `column` from the switch at `row` to the port `to`. Adds each cable
// between two switches to `route`.
mapc_status Walk(const mapc_snapshot& snapshot, std::uint32_t row, std::uint32_t column,
                 const layout::Port& to, RouteMetrics& route) {
  const layout::MappedFile& overlay = snapshot.overlay;
  const std::uint64_t rows = snapshot.tables.Count(Kind::kSwitches);
  MAPC_READ(changed, overlay.Search(Kind::kColumnIndexes, column));
  std::optional<std::uint32_t> begin = 0, end = 0;  // The column's entries in the overlay.
  if (changed != kNone) {
    begin = overlay.Read<std::uint32_t>(Kind::kColumnStarts, changed);
    end = overlay.Read<std::uint32_t>(Kind::kColumnStarts, changed + 1);
  }
  if (!begin || !end) return MAPC_ERR_DAMAGED;
  for (std::uint64_t cables = 0; cables <= rows; ++cables) {
    MAPC_READ(node, snapshot.tables.Read<layout::Switch>(Kind::kSwitches, row));
    MAPC_READ(entry, ReadOverlaid<std::uint8_t>(
                         snapshot, Kind::kEntries, column * rows + row,
                         overlay.Search<std::uint16_t>(Kind::kEntryRows, row, *begin, *end)));
    if (entry == kNoRoute) return NoRouteAt(overlay, row);
    if (row == to.row && entry == to.switch_port) return MAPC_OK;
    if (entry >= node.cables) return MAPC_ERR_UNREACHABLE;
    const std::uint32_t index = node.first_cable + entry;
    MAPC_READ(cable, ReadOverlaid<layout::Cable>(snapshot, Kind::kCables, index,
                                                 overlay.Search(Kind::kCableIndexes, index)));
    if (cable.peer_row == kNone) return MAPC_ERR_UNREACHABLE;
    ++route.hops;
    route.AddLink(cable);
    row = cable.peer_row;
  }
  return MAPC_ERR_UNREACHABLE;  // A forwarding loop.
}

// Traces the route to the LID of `to` at `offset`. Both ports must be in `min_state` or a later
// state.
mapc_status TraceRoute(const mapc_snapshot& snapshot, const FoundPort& from, const FoundPort& to,
                       std::uint32_t offset, mapc_port_state min_state, RouteMetrics& route) {
  MAPC_READ(from_state, StateOf(snapshot, from.index));
  MAPC_READ(to_state, StateOf(snapshot, to.index));
  if (std::min(from_state, to_state) < min_state) return MAPC_ERR_UNREACHABLE;
  route.AddLink(from);
  route.AddLink(to);
  if (from.guid == to.guid || from.peer == to.guid) {
    route.hops = from.guid != to.guid;
    return MAPC_OK;
  }
  if (from.row == kNone || to.column == kNone) return MAPC_ERR_UNREACHABLE;
  route.hops = (from.switch_port != 0) + (to.switch_port != 0);
  return Walk(snapshot, from.row, to.column + offset, to, route);
}

// Chooses a P_Key as the SA does: the first of the source's keys whose partition the destination
// shares, where at least one of the two is a full member. `chosen` keeps its unknown defaults where
// the map cannot tell what the SA would choose.
mapc_status ChooseKey(const mapc_snapshot& snapshot, const FoundPort& from, const FoundPort& to,
                      std::uint16_t wanted, layout::Key& chosen) {
  MAPC_READ(ours, KeysOf(snapshot, from.index));
  MAPC_READ(theirs, KeysOf(snapshot, to.index));
  if (ours.keys == 0 || theirs.keys == 0) return MAPC_OK;
  const auto key_at = [&](const layout::KeyTable& table, std::uint32_t index) {
    return snapshot.hosts.Read<layout::Key>(Kind::kKeys, std::uint64_t{table.first_key} + index);
  };
  for (std::uint32_t i = 0; i < ours.keys; ++i) {
    MAPC_READ(key, key_at(ours, i));
    if (wanted != 0 && !SamePartition(key.pkey, wanted)) continue;
    for (std::uint32_t j = 0; j < theirs.keys; ++j) {
      MAPC_READ(other, key_at(theirs, j));
      if (!SamePartition(key.pkey, other.pkey) ||
          (key.pkey | other.pkey) <= mapperd::kPartitionBits) {
        continue;
      }
      if (std::max(key.service_level, other.service_level) != layout::kUnknownLevel) {
        chosen = key;
        return MAPC_OK;
      }
      if (chosen.pkey != 0 && !SamePartition(chosen.pkey, key.pkey)) {
        chosen.pkey = 0;
        return MAPC_OK;
      }
      chosen.pkey = std::max(chosen.pkey, key.pkey);
    }
  }
  return chosen.pkey == 0 ? MAPC_ERR_PARTITIONED : MAPC_OK;
}

// Returns the route's ibv_rate, or 0 if that is uncertain. The SA lowers 28 and 50 Gb/s for a port
// that does not support 2x links. The map can be sure of that support only if both ports run at
// that very rate.
std::uint8_t RateCode(const RouteMetrics& route, const layout::Port& from, const layout::Port& to) {
  constexpr std::uint8_t k28Gbps = 19, k50Gbps = 20;
  const std::uint8_t code =
      route.rate < layout::kRates.size() ? layout::kRates[route.rate].code : 0;
  const bool is_uncertain =
      (code == k28Gbps || code == k50Gbps) && (from.rate != route.rate || to.rate != route.rate);
  return is_uncertain ? 0 : code;
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_snapshot_hops(const mapc_snapshot* snapshot, uint64_t src, uint64_t dst,
                               uint32_t* hops) {
  if (!snapshot || !hops) return MAPC_ERR_INVALID;
  FoundPort from, to;
  RouteMetrics route;
  MAPC_RETURN_IF_ERROR(FindGuid(*snapshot, src, from));
  MAPC_RETURN_IF_ERROR(FindGuid(*snapshot, dst, to));
  if (src != dst) MAPC_RETURN_IF_ERROR(TraceRoute(*snapshot, from, to, 0, MAPC_PORT_INIT, route));
  *hops = route.hops;
  return MAPC_OK;
}

mapc_status mapc_snapshot_path(const mapc_snapshot* snapshot, uint64_t src, uint64_t dst,
                               uint32_t offset, uint16_t pkey, mapc_path* path, size_t size) {
  if (!snapshot || !path || size < MAPC_SIZE_UP_TO(mapc_path, reserved)) return MAPC_ERR_INVALID;
  FoundPort from, to;
  MAPC_RETURN_IF_ERROR(FindHostPort(*snapshot, src, from));
  MAPC_RETURN_IF_ERROR(FindHostPort(*snapshot, dst, to));
  const auto lids_of = [](const layout::Port& port) { return 1U << (port.lmc & 7); };
  if (offset >= lids_of(to)) return MAPC_ERR_INVALID;
  if (from.lid == 0 || to.lid == 0) return MAPC_ERR_UNREACHABLE;
  RouteMetrics route;
  layout::Key key;
  MAPC_RETURN_IF_ERROR(TraceRoute(*snapshot, from, to, offset, MAPC_PORT_ACTIVE, route));
  MAPC_RETURN_IF_ERROR(ChooseKey(*snapshot, from, to, pkey, key));
  MAPC_READ(subnet, ReadIfAny<layout::Subnet>(snapshot->hosts, Kind::kSubnet, 0));
  const std::uint8_t rate = RateCode(route, from, to);
  const bool exact = snapshot->root.installed != 0 && key.service_level != layout::kUnknownLevel &&
                     rate != 0 && route.mtu != 0;
  return Fill(mapc_path{.slid = static_cast<std::uint16_t>(from.lid + offset % lids_of(from)),
                        .dlid = static_cast<std::uint16_t>(to.lid + offset),
                        .pkey = pkey != 0 && key.pkey != 0 ? pkey : key.pkey,
                        .sl = static_cast<std::uint8_t>(key.service_level),
                        .rate = rate,
                        .mtu = route.mtu,
                        .megabits_per_second = route.megabits_per_second,
                        .hops = route.hops,
                        .packet_life =
                            static_cast<std::uint8_t>(exact && src != dst ? subnet.packet_life : 0),
                        .exact = exact},
              path, size);
}

mapc_status mapc_snapshot_distance(const mapc_snapshot* snapshot, uint32_t from, uint32_t to,
                                   uint32_t* hops) {
  if (!snapshot || !hops) return MAPC_ERR_INVALID;
  layout::Host source, target;
  MAPC_RETURN_IF_ERROR(ReadHost(*snapshot, from, source));
  MAPC_RETURN_IF_ERROR(ReadHost(*snapshot, to, target));
  std::uint32_t fewest = from == to ? 0 : kNone;
  constexpr std::uint32_t kOnOneLeaf = 2;
  for (std::uint32_t i = 0; i < source.ports && fewest > kOnOneLeaf; ++i) {
    for (std::uint32_t j = 0; j < target.ports; ++j) {
      const std::uint32_t near_at = source.first_port + i, far_at = target.first_port + j;
      MAPC_READ(near, snapshot->hosts.Read<layout::Port>(Kind::kPorts, near_at));
      MAPC_READ(far, snapshot->hosts.Read<layout::Port>(Kind::kPorts, far_at));
      RouteMetrics route;
      const mapc_status status =
          TraceRoute(*snapshot, {near, near_at}, {far, far_at}, 0, MAPC_PORT_INIT, route);
      if (status == MAPC_OK) fewest = std::min(fewest, route.hops);
      if (status != MAPC_OK && status != MAPC_ERR_UNREACHABLE) return status;
    }
  }
  if (fewest == kNone) return MAPC_ERR_UNREACHABLE;
  *hops = fewest;
  return MAPC_OK;
}
