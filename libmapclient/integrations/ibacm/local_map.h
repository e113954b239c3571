// Finds the map of a local port's subnet, and judges how far it may be believed.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <memory>

#include "mapclient.h"

namespace mapclient::acm {

using WallTime = std::chrono::system_clock::time_point;

// Three of the coordinator's confirmations. A map that has missed them may have outlived its LIDs.
inline constexpr std::chrono::seconds kMaxAge{45};

// What the adapter itself says of a port.
struct OwnPort {
  ibv_gid gid{};
  std::uint16_t lid = 0;  // 0 unless it is Active.
  std::uint8_t lmc = 0;
  WallTime disturbed_at{};  // When it last went down, changed, or met a new subnet manager.
};

struct LocalMap {
  struct Closer {
    void operator()(mapc_snapshot* held) const { mapc_snapshot_close(held); }
  };

  // Set if it is recent enough to say which port has a name or an IP address.
  std::unique_ptr<mapc_snapshot, Closer> snapshot;
  // Why it cannot give paths, in static storage, or null if it can.
  const char* doubt = "no local map has this port";
};

// The most believable of this host's maps.
LocalMap OpenLocalMap(const OwnPort& own, WallTime now);

}  // namespace mapclient::acm
