// Implements mapc_snapshot_places and mapc_snapshot_rail_peer.
#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

// Holds an index if exactly one was added, and otherwise kNone.
struct UniqueMatch {
  std::uint32_t index = kNone;
  std::uint32_t matches = 0;

  void Add(std::uint32_t candidate) { index = ++matches == 1 ? candidate : kNone; }
};

}  // namespace
}  // namespace mapclient

using namespace mapclient;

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
      const auto host = snapshot->hosts.Read<layout::Host>(Kind::kHosts, place.host);
      const auto state = host ? HostStateOf(*snapshot, *host) : std::nullopt;
      const auto stored = ReadIfAny<layout::Place>(snapshot->hosts, Kind::kPlaces, place.host);
      if (!state || !stored) return MAPC_ERR_DAMAGED;
      place = {place.host, stored->leaf, stored->pod, stored->order, *state};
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
  mapc_status status = FindHostPort(*snapshot, port_guid, own);
  if (status == MAPC_OK) status = ReadHost(*snapshot, peer, host);
  if (status != MAPC_OK) return status;
  const auto own_detail = DetailOf(*snapshot, own.index);
  if (!own_detail) return MAPC_ERR_DAMAGED;
  UniqueMatch itself, in_subnet, on_leaf, on_rail;
  for (std::uint32_t i = 0; i < host.ports; ++i) {
    const auto stored = snapshot->hosts.Read<layout::Port>(Kind::kPorts, host.first_port + i);
    const auto detail = DetailOf(*snapshot, host.first_port + i);
    if (!stored || !detail) return MAPC_ERR_DAMAGED;
    in_subnet.Add(i);
    if (stored->guid == port_guid) itself.Add(i);
    if (own.row != kNone && stored->row == own.row) on_leaf.Add(i);
    if (own_detail->rail != kNone && detail->rail == own_detail->rail) on_rail.Add(i);
  }
  for (const UniqueMatch& choice : {itself, in_subnet, on_leaf, on_rail}) {
    if (choice.index == kNone) continue;
    *port = choice.index;
    return MAPC_OK;
  }
  return MAPC_ERR_UNKNOWN;
}
