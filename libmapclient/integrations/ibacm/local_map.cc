#include "libmapclient/integrations/ibacm/local_map.h"

#include <endian.h>

namespace mapclient::acm {
namespace {

// Updates `best` with the map in one run folder, if that map has the port.
void ConsiderMap(const char* run_dir, const OwnPort& own, WallTime now, LocalMap& best) {
  mapc_snapshot* opened = nullptr;
  mapc_status status = mapc_snapshot_open(run_dir, &opened);
  decltype(best.snapshot) snapshot(opened);
  mapc_info info{};
  mapc_port port{};
  std::uint32_t host = 0, index = 0;
  if (status == MAPC_OK) status = mapc_snapshot_info(opened, &info, sizeof info);
  if (status == MAPC_OK) status = mapc_snapshot_find_gid(opened, own.gid.raw, &host, &index);
  if (status == MAPC_OK) status = mapc_snapshot_port(opened, host, index, &port, sizeof port);
  // A port that was moved to another subnet is still in the old subnet's map, as down.
  if (status == MAPC_ERR_UNKNOWN_PORT || (status == MAPC_OK && port.state == MAPC_PORT_DOWN))
    return;

  using std::chrono::milliseconds;
  const auto in_ms = [](WallTime time) {
    return std::chrono::floor<milliseconds>(time.time_since_epoch()).count();
  };
  // A time far in the future means that a clock is wrong, so the map's age is unknown.
  const bool is_recent =
      info.confirmed_at_ms >= in_ms(now - kMaxAge) && info.confirmed_at_ms <= in_ms(now + kMaxAge);
  if (status != MAPC_OK || !is_recent) {
    if (best.snapshot) return;
    best.why_no_paths =
        status != MAPC_OK
            ? mapc_status_text(status)
            : "the map was not confirmed lately: mapperd is down, or a clock is wrong";
    return;
  }

  best.snapshot = std::move(snapshot);
  mapc_path loopback{};
  status = mapc_snapshot_path(opened, port.guid, port.guid, 0, 0, &loopback, sizeof loopback);
  if (info.installed == 0) {
    best.why_no_paths = "the switches do not hold the map's routes yet";
  } else if (status == MAPC_OK && loopback.exact == 0) {
    best.why_no_paths = "the map's paths are not exact, as in observe mode or with QoS";
  } else if (port.lid != own.lid || port.lmc != own.lmc) {
    best.why_no_paths = "the map has another LID for this port";
  } else if (info.subnet_prefix != be64toh(own.gid.global.subnet_prefix)) {
    best.why_no_paths = "the map does not have this port's subnet prefix";
  } else if (info.confirmed_at_ms <= in_ms(own.changed_at)) {
    best.why_no_paths = "the map was not confirmed since this port or its subnet manager changed";
  } else {
    best.why_no_paths = nullptr;
  }
}

}  // namespace

LocalMap OpenLocalMap(const OwnPort& own, WallTime now) {
  LocalMap best;
  mapc_subnets* subnets = nullptr;
  if (const mapc_status status = mapc_subnets_open(nullptr, &subnets); status != MAPC_OK) {
    best.why_no_paths = mapc_status_text(status);
    return best;
  }
  for (std::uint32_t i = 0; best.why_no_paths && mapc_subnets_run_dir(subnets, i); ++i) {
    ConsiderMap(mapc_subnets_run_dir(subnets, i), own, now, best);
  }
  mapc_subnets_close(subnets);
  return best;
}

}  // namespace mapclient::acm
