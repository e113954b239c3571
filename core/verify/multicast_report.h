// What the verifier finds in a map's multicast trees.
#pragma once

#include <optional>
#include <vector>

#include "core/fabric/ids.h"

namespace mapperd {

// Each member is the first example of its kind, and is empty if there is none.
struct MulticastReport {
  std::optional<PortId> dead_uplink;  // Its link is down, or leads elsewhere than the tree says.
  std::optional<PortId> forwarding_loop;  // An uplink that closes a cycle within one tree.
  std::optional<PortId> gap;              // A link between two switches that a tree leaves apart.
  // A credit loop among all the trees and the unicast routes together, through a channel that is on
  // no loop of the unicast routes alone.
  std::vector<PortId> credit_loop;

  // If so, every group reaches each of its connected members once, and adds no credit loop.
  bool Safe() const { return !dead_uplink && !forwarding_loop && !gap && credit_loop.empty(); }
  friend bool operator==(const MulticastReport&, const MulticastReport&) = default;
};

}  // namespace mapperd
