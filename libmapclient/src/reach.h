// Decides which network joins two hosts, from their clusters' host tables. It does no I/O.
#pragma once

#include <array>
#include <functional>

#include "common/requests/host_table.h"
#include "mapclient_peers.h"

// The answer behind the handle. mapclient_peers.h describes the fields.
struct mapc_reach {
  struct End {
    std::string name, devices, interface, address, network;
    std::vector<std::string> settings;
  };

  mapc_reach_kind kind = MAPC_REACH_UNKNOWN;
  mapc_reach_cause cause = MAPC_CAUSE_NONE;
  bool verified = false;
  std::string text;
  std::vector<std::string> notes;
  std::array<End, 2> ends;
};

namespace mapclient {

using mapperd::requests::HostTable;

// One of the two hosts. Two hosts of one cluster must refer to the same table.
struct Endpoint {
  const HostTable& table;
  const HostTable::Host& host;

  // "CLUSTER/HOST", or only the host for the map of a dump, which has no cluster.
  std::string name() const {
    return (table.cluster.empty() ? "" : table.cluster + '/') + host.name;
  }
};

enum class Route { kWorks, kUnknown, kPartitioned, kMissing };  // From best to worst.
// Returns the worse of the two routes between two port GUIDs. It is called only for Active ports
// on one fabric.
using RouteFinder = std::function<Route(std::uint64_t, std::uint64_t)>;

mapc_reach FindReach(const Endpoint& from, const Endpoint& to, const RouteFinder& routes);

// ---- The part of FindReach that reach_ip.cc implements. ----

struct IpPath {
  std::array<const HostTable::Address*, 2> addresses{};
  bool is_routed = false;    // The addresses are in different networks.
  bool is_verified = false;  // The map has a working route under them.
};

struct IpPaths {
  std::optional<IpPath> best;
  std::vector<std::string> overlaps;  // A few sentences on why some addresses cannot be used.
};

// Chooses the pair of IP addresses by which two hosts can best reach each other.
IpPaths FindIpPaths(const Endpoint& from, const Endpoint& to, bool share_fabric,
                    const RouteFinder& routes);

std::string RangeOf(const HostTable::Address& address);  // "10.1.0.0/16".

// Whether a device's name is safe to put in a runtime's list of devices, and in a shell command.
bool IsSafeName(std::string_view name);

}  // namespace mapclient
