// The part of a reach that compares IP addresses. Pure.
#pragma once

#include "libmapclient/src/reach.h"

namespace mapclient {

struct IpWay {
  std::array<const HostTable::Address*, 2> addresses{};
  bool is_routed = false;
  bool is_verified = false;
};

struct IpWays {
  std::optional<IpWay> best;
  std::vector<std::string> overlaps;  // A few sentences, on addresses that will not do.
};

IpWays FindIpWays(const Party& from, const Party& to, bool share_fabric, const Routes& routes);

std::string RangeOf(const HostTable::Address& address);  // "10.1.0.0/16".

// Whether a device's name is safe in a runtime's list and in a shell.
bool IsSafeName(std::string_view name);

}  // namespace mapclient
