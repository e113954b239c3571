// How a fabric changes: what a map remembers of it, and what differs between two maps.
//
// A "seen" fabric holds only what is present, as discovery or a dump gives it. A "known" one also
// holds absent nodes, cables that are down, and the hosts' reports.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mapperd/fabric/fabric.h"

namespace mapperd {

// Returns `seen` with what is missing from it since `known`, so that a reboot changes no
// destination. The same `seen` again gives an equal fabric until something is forgotten.
//   - A cable stays, down, until `forget_after` has passed or either end is cabled elsewhere.
//   - An absent node stays while it has a cable to another.
//   - A port with no LID keeps its LID and LMC, but loses the LID once a present port holds it.
//   - An adapter whose description names no host keeps one that did, while it has no LID or is in
//     the same switch port: a booting host's link is up long before its name is set.
//   - An adapter keeps its host's report.
Fabric Remember(const Fabric& known, const Fabric& seen, Time now,
                std::chrono::milliseconds forget_after);

// Returns the fabric without its absent nodes, the cables that are down, and the reports.
Fabric Present(const Fabric& fabric);

// Each returns what would be seen after a fault. A node that loses its last link goes too; larger
// islands stay, until ReachableFrom drops them. Either end names a cable.
Fabric WithoutLinks(const Fabric& fabric, std::span<const PortId> ports);
Fabric WithoutNodes(const Fabric& fabric, std::span<const Guid> nodes);
// What a discovery from the end port `port` would see: only switches pass packets on. Empty if
// there is no such port.
Fabric ReachableFrom(const Fabric& fabric, Guid port);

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
    kHostRebooted,  // Its report has a new incarnation. Told of one adapter, as is the next.
    kHostReported,  // For the first time, or something new.
    kMasterChanged,
    kNodeForgotten,
    kLinkForgotten,
  };
  Kind kind{};
  // For a whole node, its port 0. For a cable, its lesser end. Zero if there is no master now.
  PortId port;
  std::optional<PortId> peer;  // A cable's other end.

  friend auto operator<=>(const FabricChange&, const FabricChange&) = default;
};

// By kind, then by port. Each cable is listed once. The fabrics may be seen or known.
std::vector<FabricChange> Changes(const Fabric& before, const Fabric& after);

// One printable line: "link down: leaf001 port 19 - spine001 port 1".
std::string ToString(const FabricChange& change, const Fabric& before, const Fabric& after);

// One short printable line for all the changes, without those that follow from others:
// "switch left: leaf003; 18 hosts left". "no change" if the fabrics are equal.
std::string Summarize(const Fabric& before, const Fabric& after);

}  // namespace mapperd
