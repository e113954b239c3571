// Derives the ports of one multicast group from the trees. Every function is pure.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/fabric/multicast.h"

namespace mapperd::opensm {

// The switch ports that forward the group's packets, ascending: `members`, and both ends of each
// uplink of the group's tree that lies between two members. An uplink counts only if `are_cabled`
// says so of its ends. A group with one member needs no port.
std::vector<PortId> PortsOfGroup(const MulticastTrees& trees, Lid mlid,
                                 std::span<const PortId> members,
                                 absl::FunctionRef<bool(PortId, PortId)> are_cabled);

// Returns `trees` with only the uplinks that the same tree of `next` has too, and those that start
// at a port in `down`, which must be ascending.
MulticastTrees CommonUplinks(MulticastTrees trees, const MulticastTrees& next,
                             std::span<const PortId> down);

// Returns `trees` without the uplinks that start or end at one of `switches`.
MulticastTrees WithoutUplinksAt(MulticastTrees trees, const std::set<Guid>& switches);

using PortsByTree = std::array<std::vector<PortId>, kMulticastTrees>;

// Returns both ends of each tree's uplinks, ascending.
PortsByTree PortsOfTrees(const MulticastTrees& trees);

}  // namespace mapperd::opensm
