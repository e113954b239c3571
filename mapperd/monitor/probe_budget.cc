#include "mapperd/monitor/probe_budget.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// In the next two functions, a Pace holds a percentage of the probe rate, and the shortest time for
// one round of the fabric.

// In route mode the plug-in forwards traps, but a repair waits for any trap that is missed. So most
// of the rate goes to polls. When a check finds a change, OpenSM is also asked to sweep.
//
// A sweep reads every switch itself, and new links are not used until it ends. So the two kinds of
// poll slow down during a sweep, and FabricMonitor pauses the audits, samples and counters.
ProbeBudget RouteModeShares(const BudgetInputs& inputs) {
  return {
      // Finds restarts and failovers of the SMs.
      .managers = {1, 1s},
      // Finds faults whose traps OpenSM has suppressed, as it does after ten from one switch. The
      // full share stays during a sweep while any switch has changed five times or more.
      .recent_polls = {inputs.is_sweeping && !inputs.may_lose_traps ? 3. : 20., 50ms},
      // Finds faults whose traps were lost.
      .polls = {inputs.is_sweeping ? 5. : 35., 250ms},
      // Finds changes that a sweep has hidden by clearing PortStateChange, new names and new SMs.
      .audits = {20, 5s},
      // Finds LFT entries that have drifted from the map.
      .samples = {14, 1s},
      // Used only while route mode declines to take over from adaptive routing.
      .lft_reads = {inputs.counters_are_new ? 1. : 8.},
      // Finds errors, and failures too short for a poll to see. Faster until each port has been
      // read twice.
      .counters = inputs.counters_are_new ? Pace{9, 2s} : Pace{2, 5s}};
}

// Observe mode uses about a tenth of the probe rate while the fabric is quiet. After a heavy sweep,
// the spare 69% goes first to the scan of every link, which finds what the sweep hid by clearing
// PortStateChange. It then goes to the audits and the samples. Those two get 8% back once scans
// have kept them waiting for a minute, as when one sweep follows another.
ProbeBudget ObserveModeShares(const BudgetInputs& inputs) {
  ProbeBudget budget{.managers = {1, 1s},
                     .activity = {1, 200ms},
                     .recent_polls = {5, 250ms},
                     .activation_scans = {5, 250ms},
                     .polls = {4, 5s},
                     .audits = {1, 30s},
                     .samples = {2, 5s},
                     .lft_reads = {10},
                     .counters = {2, 5s}};
  double spare = 69;
  const auto speed_up = [&](Pace& pace, double share, std::chrono::milliseconds shortest_round) {
    pace = {pace.probes_per_second + share, shortest_round};
    spare -= share;
  };
  // A poll costs far less than a scan, but must come before the master's sweep clears
  // PortStateChange.
  if (inputs.is_sweeping || !inputs.has_change_signal) speed_up(budget.polls, 8, 250ms);
  const bool scans = inputs.has_scan_backlog || !inputs.has_change_signal;
  if (inputs.counters_are_new) speed_up(budget.counters, scans ? 6 : spare, 2s);
  // Scans give up only a little to starved checks, because a fault with no notice waits for the
  // scan.
  const bool shares = inputs.is_starved && (inputs.has_audit_backlog || inputs.has_sample_backlog);
  if (scans) speed_up(budget.scans, shares ? spare - 8 : spare, 500ms);
  if (inputs.has_audit_backlog) {
    speed_up(budget.audits, inputs.has_sample_backlog ? spare / 2 : spare, 1s);
  }
  if (inputs.has_sample_backlog) speed_up(budget.samples, spare, 250ms);
  return budget;
}

}  // namespace

ProbeBudget BudgetFor(const BudgetInputs& inputs, int probe_rate) {
  ProbeBudget budget =
      inputs.mode == Mode::kRoute ? RouteModeShares(inputs) : ObserveModeShares(inputs);
  for (Pace* pace : {&budget.managers, &budget.activity, &budget.recent_polls,
                     &budget.activation_scans, &budget.polls, &budget.scans, &budget.audits,
                     &budget.samples, &budget.lft_reads, &budget.counters}) {
    pace->probes_per_second *= probe_rate / 100.0;
  }
  return budget;
}

}  // namespace mapperd
