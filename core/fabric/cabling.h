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
    // `planned.first` and `found.first` are the same port. If `both_ends` is set, both ends of the
    // cable have moved, and those two are different ports of the same node.
    Cable planned;
    Cable found;
    bool both_ends = false;
    // Set if this cable and another cable have swapped their second ends. The value is the other
    // cable's `found.first`.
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
  // The rest of Changes(plan, found). It omits cables that went down, moved or are new, and nodes
  // that only seem to have left or arrived because they were replaced.
  std::vector<FabricChange> others;

  bool AsPlanned() const { return missing.empty() && extra.empty() && moved.empty(); }
};

// Compares the cables that are up, after pairing the nodes by GUID, name or place. A cable that the
// plan remembers as down is neither missing nor extra. An aggregation node's link is not a cable.
CablingDifferences CompareCabling(const Fabric& plan, const Fabric& found);

}  // namespace mapperd
