// Multicast trees. A map has a few spanning trees of its switches, and each multicast group uses
// one of them, trimmed to the group's members. Any part of a safe tree is safe too, so members may
// join and leave at any time with no further check.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd {

// The cable that joins a switch to its parent in a tree. Packets cross it in both directions.
struct Uplink {
  Row parent = 0;
  PortNum port{};  // Zero if the switch has no parent.
  PortNum parent_port{};

  bool exists() const { return port != PortNum{0}; }
  friend bool operator==(const Uplink&, const Uplink&) = default;
};

// The uplink of each switch, indexed by Row. A fabric that is split has a root in each part.
using MulticastTree = std::vector<Uplink>;

// More trees would spread the groups over more spines, but each costs time in every repair.
inline constexpr std::size_t kMulticastTrees = 8;

struct MulticastTrees {
  std::vector<Guid> switches;  // Ascending. Every tree has a row for each.
  std::array<MulticastTree, kMulticastTrees> trees;

  const MulticastTree& OfGroup(Lid mlid) const { return trees[Raw(mlid) % kMulticastTrees]; }
  friend bool operator==(const MulticastTrees&, const MulticastTrees&) = default;
};

// What multicast does while one map's LFT writes are made, and afterwards.
struct MulticastPlan {
  std::shared_ptr<const MulticastTrees> trees = std::make_shared<const MulticastTrees>();
  // Both ends of each cable between switches that is down, ascending. An earlier tree's use of such
  // a cable is harmless, so no LFT write waits for its removal.
  std::vector<PortId> down;
  // The trees are safe only once the writes are complete. Until then no multicast packet may pass
  // from one switch to another.
  bool pauses = false;

  // The plan to send with one of the map's waves.
  MulticastPlan ForWave(bool is_last) const {
    return pauses && !is_last ? MulticastPlan{.down = down, .pauses = true} : *this;
  }
  friend bool operator==(const MulticastPlan& a, const MulticastPlan& b) {
    return *a.trees == *b.trees && a.down == b.down && a.pauses == b.pauses;
  }
};

}  // namespace mapperd
