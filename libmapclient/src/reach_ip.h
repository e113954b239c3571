// Chooses the pair of IP addresses by which two hosts can best reach each other. It does no I/O.
#pragma once

#include "libmapclient/src/reach.h"

namespace mapclient {

struct IpPath {
  std::array<const HostTable::Address*, 2> addresses{};
  bool is_routed = false;    // The addresses are in different networks.
  bool is_verified = false;  // The map has a working route under them.
};

struct IpPaths {
  std::optional<IpPath> best;
  std::vector<std::string> overlaps;  // A few sentences on why some addresses cannot be used.
};

IpPaths FindIpPaths(const Endpoint& from, const Endpoint& to, bool share_fabric,
                    const RouteFinder& routes);

std::string RangeOf(const HostTable::Address& address);  // "10.1.0.0/16".

// Whether a device's name is safe to put in a runtime's list of devices, and in a shell command.
bool IsSafeName(std::string_view name);

}  // namespace mapclient
