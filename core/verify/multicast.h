// Checks multicast trees together with the unicast routes. The check assumes that every switch has
// a member of a group on each tree. Smaller groups make only some of the same turns.
#pragma once

#include <string>
#include <vector>

#include "core/fabric/multicast.h"
#include "core/verify/channel_dependency_graph.h"
#include "core/verify/multicast_report.h"

namespace mapperd {
namespace verify {

// Holds the turns of multicast trees in a channel dependency graph (CDG) for as long as it lives.
// The wiring and the CDG must outlive it, and the wiring must not change meanwhile.
class MulticastTurns {
 public:
  // `trees` must have the wiring's rows, but its uplinks may hold any values.
  MulticastTurns(const Wiring& wiring, ChannelDependencyGraph& cdg, const MulticastTrees& trees);
  ~MulticastTurns();
  MulticastTurns(const MulticastTurns&) = delete;
  MulticastTurns& operator=(const MulticastTurns&) = delete;

  // On the trees, and on the CDG as it was when they were added.
  const MulticastReport& report() const { return report_; }

 private:
  // One end of one of a tree's cables.
  struct Branch {
    Row row = 0;
    PortNum port{};
    ChannelId incoming = 0;  // The channel that enters by this port.
  };

  std::vector<Branch> Follow(const MulticastTree& tree);
  template <typename Visit>
  void ForEachTurn(Visit visit) const;

  const Wiring& wiring_;
  ChannelDependencyGraph& cdg_;
  std::vector<std::vector<Branch>> branches_;  // By tree, each sorted by row.
  MulticastReport report_;
};

}  // namespace verify

// The findings for people to read, one on each line. Empty if the trees are safe.
std::vector<std::string> Describe(const Fabric& fabric, const MulticastReport& report);

}  // namespace mapperd
