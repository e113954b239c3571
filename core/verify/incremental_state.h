// The verifier's state for one set of routes on one fabric, updated incrementally as either
// changes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/util/parallel.h"
#include "core/verify/channel_dependency_graph.h"
#include "core/verify/columns.h"
#include "core/verify/report.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

// Routes that are safe are verified without following them hop by hop. A forwarding loop is a cycle
// in the channel dependency graph (CDG). So if the CDG is acyclic, counting entries is enough: a
// column delivers from everywhere if its last switch forwards to the destination, and every other
// switch forwards to a switch. Forwarding loops, and the CDG of host traffic alone, are computed
// only once the full CDG has a cycle.
class IncrementalState {
 public:
  // Replaces the fabric and the routes. The cost is proportional to the difference, unless switches
  // were added or forgotten.
  void Load(const Fabric& fabric, const Routes& routes);
  // Gives one column new entries, which differ from its old entries in the rows `changed`.
  void Rewrite(std::size_t column, Column entries, std::span<const Row> changed);

  // Reports on the current fabric and routes, which the caller must pass again.
  Report MakeReport(const Fabric& fabric, const Routes& routes, ParallelFor parallel);

  const Wiring& wiring() const { return wiring_; }
  // The CDG of all entries. A caller that adds turns must remove them again.
  ChannelDependencyGraph& cdg() { return cdg_; }

 private:
  struct ColumnState {
    Destination destination;
    Column entries;
    Row forwarding = 0;  // How many entries lead to a switch.
    // Once computed: a row that leads into a forwarding loop, or kNoRow.
    std::optional<Row> looping;
    // Set while the column's turns are in host_cdg_. The value is the leaf that was left out
    // because its only host is the destination itself, or kNoRow.
    std::optional<Row> skipped_leaf;
  };

  void Rebuild(Wiring wiring, const Routes& routes);
  void Rewire(Wiring wiring);
  void MatchDestinations(const Routes& routes);
  void Count(const Wiring& wiring, ColumnState& state, Row row);
  void Uncount(ColumnState& state, Row row);
  void ForgetWalks(ColumnState& state);
  template <typename Visit>
  void ForEachHostTurn(const ColumnState& state, Visit visit);
  void UncountHostTurns(ColumnState& state);
  void ForgetHostTurns();
  void FindForwardingLoops(ParallelFor parallel);
  Cycle FindHostCreditLoop(const Senders& senders, std::span<const EndPort* const> owners);

  Wiring wiring_;
  std::vector<ColumnState> columns_;  // By column.
  ChannelDependencyGraph cdg_;
  std::optional<ChannelDependencyGraph> host_cdg_;
  std::vector<Row> leaves_;            // Where the traffic in host_cdg_ starts.
  std::vector<std::uint8_t> visited_;  // Scratch space, by row.
};

}  // namespace mapperd::verify
