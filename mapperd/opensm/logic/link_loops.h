// The plug-in's own checks for loops, on any set of links between switches. Pure.
#pragma once

#include "core/fabric/routes.h"
#include "mapperd/opensm/logic/group_ports.h"
#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

std::vector<PortId> EndsOf(std::span<const SwitchLink> links);  // Ascending.

// Those of `links` that an entry at either end points to.
std::vector<SwitchLink> LinksInUse(const Routes& routes, std::span<const SwitchLink> links);

// What the LFTs may hold: each entry has its value in `from` or its value in `to`.
struct PossibleLfts {
  const Routes& from;
  const Routes& to;
  std::span<const Guid> unread;  // These switches may hold any entries.
};

// Those of `links` that could lie on a forwarding loop or a credit loop if all of `links` were
// Active. Without them, the other links form no loop. The cost is one step for each entry.
std::vector<SwitchLink> LinksOnLoops(const PossibleLfts& lfts, std::span<const SwitchLink> links);

// Whether multicast by these ports would take a turn that lies on a loop.
bool MulticastClosesLoop(const PossibleLfts& lfts, std::span<const SwitchLink> links,
                         const PortsByTree& trees);

}  // namespace mapperd::opensm
