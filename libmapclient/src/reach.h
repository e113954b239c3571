// Decides which network joins two hosts, from their clusters' host tables. Pure.
#pragma once

#include <array>
#include <functional>

#include "libmapclient/src/host_table.h"
#include "mapclient_peers.h"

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

// Two hosts of one cluster must refer to the same table.
struct Party {
  const HostTable& table;
  const HostTable::Host& host;

  // The map of a dump has no cluster.
  std::string name() const {
    return (table.cluster.empty() ? "" : table.cluster + '/') + host.name;
  }
};

enum class Route { kWorks, kUnknown, kPartitioned, kNone };  // The best first.
// Between two port GUIDs, both ways. It is asked only of Active ports on one fabric.
using Routes = std::function<Route(std::uint64_t, std::uint64_t)>;

mapc_reach FindReach(const Party& from, const Party& to, const Routes& routes);

}  // namespace mapclient
