// Answers queries from the map of a local port's subnet, if that map is fresh and exact enough.
// Path records are in network byte order, as ibacm and the SA use them.
#pragma once

#include <infiniband/acm.h>
#include <infiniband/verbs.h>

#include <chrono>
#include <optional>

#include "mapclient.hpp"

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
  // Set if the map is recent enough to translate a name or an IP address to a port.
  std::optional<Snapshot> snapshot;
  // Why the map cannot supply path records, in static storage. Null if it can.
  const char* why_no_paths = "no local map has this port";
};

// Returns the best of this host's maps for `own`: a map that can supply paths, if there is one.
LocalMap OpenLocalMap(const OwnPort& own, WallTime now);

bool IsBlank(const ibv_gid& gid);

// Returns the GID for a host name or an IP address. If a named host has several ports, it chooses
// the port on the same rail as `own`. Returns nothing unless the map identifies exactly one port.
std::optional<ibv_gid> FindGid(const Snapshot& snapshot, const OwnPort& own,
                               const acm_ep_addr_data& address);

// Returns the record that the SA would give for `wanted`, in which zero fields match anything.
// Returns nothing unless the map is certain of that record. The snapshot must come from a LocalMap
// whose why_no_paths is null.
std::optional<ibv_path_record> RecordFor(const Snapshot& snapshot, const OwnPort& own,
                                         const ibv_path_record& wanted);

}  // namespace mapclient::acm
