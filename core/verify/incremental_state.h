// What is known about one set of routes on one fabric, kept up to date as either changes.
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

// Safe routes are never walked. A forwarding loop is a cycle of turns, so where the turns have no
// cycle, a column delivers from everywhere if every switch but the last forwards to a switch, and
// the last to the destination. Loops and the turns of host traffic are sought only after a cycle.
class Ledger {
 public:
  // Takes the place of the last fabric and routes. Costs what differs from them, unless switches
  // were added or forgotten.
  void Load(const Fabric& fabric, const Routes& routes);
  // Gives one column new entries, which differ from its last in the rows `changed`.
  void Rewrite(std::size_t column, Column entries, std::span<const Row> changed);

  // The report on what was loaded and rewritten, which the caller passes again.
  Report Audit(const Fabric& fabric, const Routes& routes, ParallelFor parallel);

  const Wiring& wiring() const { return wiring_; }
  // Of all entries. A caller that adds turns must remove them again.
  TurnGraph& turns() { return turns_; }

 private:
  struct Account {
    Destination destination;
    Column entries;
    Row forwarding = 0;  // How many entries lead to a switch.
    // Once sought: a row that leads into a forwarding loop, or kNoRow.
    std::optional<Row> looping;
    // Set while its turns are in host_turns_: the leaf that has no sender to it, or kNoRow.
    std::optional<Row> counted_without;
  };

  void Start(Wiring wiring, const Routes& routes);
  void Rewire(Wiring wiring);
  void MatchDestinations(const Routes& routes);
  void Count(const Wiring& wiring, Account& account, Row row);
  void Uncount(Account& account, Row row);
  void ForgetWalks(Account& account);
  template <typename Visit>
  void ForEachHostTurn(const Account& account, Visit visit);
  void UncountHostTurns(Account& account);
  void ForgetHostTurns();
  void FindForwardingLoops(ParallelFor parallel);
  Cycle FindHostCreditLoop(const Senders& senders, std::span<const EndPort* const> owners);

  Wiring wiring_;
  std::vector<Account> accounts_;  // By column.
  TurnGraph turns_;
  std::optional<TurnGraph> host_turns_;
  std::vector<Row> leaves_;            // Where the traffic in host_turns_ starts.
  std::vector<std::uint8_t> visited_;  // Scratch space, by row.
};

}  // namespace mapperd::verify
