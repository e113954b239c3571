// Divides the `probe_rate` setting among the background checks. probe_budget.cc has the shares, and
// what each check is for. Following up a change that a check has found is not limited. Pure.
#pragma once

#include "core/fabric/map.h"
#include "mapperd/monitor/round_robin.h"

namespace mapperd {

struct BudgetInputs {
  Mode mode = Mode::kObserve;
  bool counters_are_new = false;   // Many ports' counters have yet to be read twice.
  bool has_change_signal = false;  // A change would show in a notice, or in the master's ActCount.
  bool is_sweeping = false;
  // After a sweep or a change, each of these checks has one pass over the whole fabric to make.
  bool has_scan_backlog = false;
  bool has_audit_backlog = false;
  bool has_sample_backlog = false;
  bool is_starved = false;      // Scans have long kept the audits and samples waiting.
  bool may_lose_traps = false;  // A switch changes so often that OpenSM may suppress its traps.
};

// Detects that scans are starving the audits and samples. The timer counts up while audits or
// samples wait behind scans, and counts down otherwise. They are starved while the timer is at one
// minute or more.
class StarvationTimer {
 public:
  // Records whether audits or samples wait behind scans, from `now` until the next call.
  void Note(bool is_waiting, Clock::time_point now);
  bool is_starved() const { return waited_ >= kThreshold; }

 private:
  static constexpr std::chrono::minutes kThreshold{1};

  bool is_waiting_ = false;
  Clock::time_point noted_at_;
  Clock::duration waited_{};
};

struct ProbeBudget {
  Pace managers;          // The states of the SMs.
  Pace activity;          // The master SM's ActCount.
  Pace recent_polls;      // PortStateChange of the switches that changed in the last minute.
  Pace activation_scans;  // The states of links that are up but not yet Active.
  Pace polls;             // PortStateChange of every switch.
  Pace scans;             // The state of every link.
  Pace audits;            // Every attribute of every port and adapter.
  Pace samples;           // A few LFT blocks of every switch.
  Pace lft_reads;         // A few whole LFTs, while the master SM may be about to write new ones.
  Pace counters;          // The ports' error counters.
};

// The rates in the result add up to at most `probe_rate`.
ProbeBudget BudgetFor(const BudgetInputs& inputs, int probe_rate);

}  // namespace mapperd
