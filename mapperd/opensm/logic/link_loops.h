// What the routes would do on links between switches that are not Active yet. Pure.
#pragma once

#include "core/fabric/routes.h"
#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

// Those of `links` that an entry at either end points to.
std::vector<SwitchLink> LinksInUse(const Routes& routes, std::span<const SwitchLink> links);

// Those of `links` that would lie on a forwarding loop or a credit loop if all of `links` were
// Active. Without them, the other links form no loop. The cost is one step for each entry.
std::vector<SwitchLink> LinksOnLoops(const Routes& routes, std::span<const SwitchLink> links);

}  // namespace mapperd::opensm
