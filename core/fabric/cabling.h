// How a fabric's cables differ from those of a plan.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/fabric/changes.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// Each difference is in exactly one list. A planned port has the plan's node GUID, and a found port
// has the fabric's.
struct CablingDifferences {
  using Cable = std::pair<PortId, PortId>;  // If one end is an adapter's, it is first.
  struct Move {
    // The first ends of the two cables are the same port. With `both_ends`, they are only on the
    // same node.
    Cable planned;
    Cable found;
    bool both_ends = false;
    // Set if this cable's second end has changed places with that of another cable. It is the first
    // end of that other cable, as found.
    std::optional<PortId> swapped_with;
  };
  struct Replacement {
    Guid planned{};
    Guid found{};

    friend bool operator==(const Replacement&, const Replacement&) = default;
  };

  std::vector<Cable> missing;
  std::vector<Cable> extra;
  std::vector<Move> moved;            // Two swapped cables are adjacent.
  std::vector<Replacement> replaced;  // Other hardware in place of a planned node.
  // Changes(plan, found), without what the lists above say or explain.
  std::vector<FabricChange> others;

  bool AsPlanned() const { return missing.empty() && extra.empty() && moved.empty(); }
};

// Compares the cables that are up, after pairing the nodes with NodeMatching. A cable that the plan
// remembers as down is neither missing nor extra. An aggregation node's link is not a cable.
CablingDifferences CompareCabling(const Fabric& plan, const Fabric& found);

}  // namespace mapperd
