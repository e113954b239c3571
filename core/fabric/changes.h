// Lists what differs between two fabrics, and describes it for people.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd {

struct FabricChange {
  enum class Kind : std::uint8_t {
    kNodeLeft,
    kNodeArrived,  // For the first time.
    kNodeReturned,
    kLinkDown,   // Also for the links of a node that left, and the old place of a moved cable.
    kLinkMoved,  // A new cable between known nodes, where `port` or `peer` had another.
    kLinkNew,
    kLinkUp,      // A known cable is up again, in any state, or has fallen back from Active.
    kLinkActive,  // A link that was up has become Active at both ends.
    kRateChanged,
    kLidChanged,  // Or the LMC.
    kRenamed,
    kHostRebooted,  // Its report has a new incarnation. Listed for only one of its adapters.
    kHostReported,  // A first or changed report. Listed for only one of its adapters.
    kMasterChanged,
    kNodeForgotten,
    kLinkForgotten,
  };
  Kind kind{};
  // For a change of a whole node, its port 0. For a cable, the end with the lower PortId. For
  // kMasterChanged, zero if there is no master now.
  PortId port;
  std::optional<PortId> peer;  // A cable's other end.

  friend auto operator<=>(const FabricChange&, const FabricChange&) = default;
};

// The changes, sorted by kind and then by port. Each cable is listed once. Either fabric may
// include remembered nodes and cables.
std::vector<FabricChange> Changes(const Fabric& before, const Fabric& after);

// The switches of both fabrics at which a link has come up, gone down, moved or fallen back from
// Active. Each of those would send trap 128.
std::set<Guid> SwitchesWithChangedLinks(const Fabric& before, const Fabric& after);

// One printable line: "link down: leaf001 port 19 - spine001 port 1".
std::string ToString(const FabricChange& change, const Fabric& before, const Fabric& after);

// One short printable line for all the changes, omitting those that follow from others: "switch
// left: leaf003; 18 hosts left". Returns "no change" if the fabrics are equal.
std::string Summarize(const Fabric& before, const Fabric& after);

}  // namespace mapperd
