// Finds the map of a local port's subnet, and decides whether it is fresh and exact enough to use.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <memory>

#include "mapclient.h"

namespace mapclient::acm {

using WallTime = std::chrono::system_clock::time_point;

// Three of the intervals at which the coordinator confirms the map. An older map may have stale
// LIDs.
inline constexpr std::chrono::seconds kMaxAge{45};

// A local port, as its adapter reports it.
struct OwnPort {
  ibv_gid gid{};
  std::uint16_t lid = 0;  // 0 unless the port is Active.
  std::uint8_t lmc = 0;
  WallTime changed_at{};  // When the port last went down or changed, or got a new subnet manager.
};

struct LocalMap {
  struct Closer {
    void operator()(mapc_snapshot* held) const { mapc_snapshot_close(held); }
  };

  // Set if the map is recent enough to translate a name or an IP address to a port.
  std::unique_ptr<mapc_snapshot, Closer> snapshot;
  // Why the map cannot supply path records, in static storage. Null if it can.
  const char* why_no_paths = "no local map has this port";
};

// Returns the best of this host's maps for `own`: a map that can supply paths, if there is one.
LocalMap OpenLocalMap(const OwnPort& own, WallTime now);

}  // namespace mapclient::acm
