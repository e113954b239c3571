// Which ranks are near each other, and which ports share a rail.
#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

// Keeps the one index that it is given. After a second it has none.
struct Sole {
  std::uint32_t index = kNone;
  std::uint32_t offered = 0;

  void Offer(std::uint32_t candidate) { index = ++offered == 1 ? candidate : kNone; }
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
  Sole itself, in_subnet, on_leaf, on_rail;
  for (std::uint32_t i = 0; i < host.ports; ++i) {
    const auto stored = snapshot->hosts.Read<layout::Port>(Kind::kPorts, host.first_port + i);
    const auto detail = DetailOf(*snapshot, host.first_port + i);
    if (!stored || !detail) return MAPC_ERR_DAMAGED;
    in_subnet.Offer(i);
    if (stored->guid == port_guid) itself.Offer(i);
    if (own.row != kNone && stored->row == own.row) on_leaf.Offer(i);
    if (own_detail->rail != kNone && detail->rail == own_detail->rail) on_rail.Offer(i);
  }
  for (const Sole& choice : {itself, in_subnet, on_leaf, on_rail}) {
    if (choice.index == kNone) continue;
    *port = choice.index;
    return MAPC_OK;
  }
  return MAPC_ERR_UNKNOWN;
}
