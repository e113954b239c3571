// How a fabric's cables differ from those of a plan.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/fabric/changes.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// Each difference is in just one list. Planned ports have the plan's GUIDs, and found ones the
// fabric's.
struct CablingDifferences {
  using Cable = std::pair<PortId, PortId>;  // An adapter's end first, if it has one.
  struct Move {
    // The first ends are one port, unless `both_ends`: then they are only of one node.
    Cable planned;
    Cable found;
    bool both_ends = false;
    // The first end, as found, of the cable whose second end has changed places with this one's.
    std::optional<PortId> swapped_with;
  };
  struct Replacement {
    Guid planned{};
    Guid found{};

    friend bool operator==(const Replacement&, const Replacement&) = default;
  };

  std::vector<Cable> missing;
  std::vector<Cable> extra;
  std::vector<Move> moved;            // Two that are swapped follow each other.
  std::vector<Replacement> replaced;  // Other hardware in a planned node's stead.
  // Changes(plan, found), without what the lists above say or explain.
  std::vector<FabricChange> others;

  bool AsPlanned() const { return missing.empty() && extra.empty() && moved.empty(); }
};

// Compares the cables that are up, between the nodes that Counterparts pairs. One that the plan
// remembers as down is neither missing nor extra, and an aggregation node's link is no cable.
CablingDifferences CompareCabling(const Fabric& plan, const Fabric& found);

}  // namespace mapperd
