// How the background checks share the probe rate. Pure.
#pragma once

#include "core/fabric/map.h"
#include "mapperd/monitor/round_robin.h"

namespace mapperd {

struct Situation {
  Mode mode = Mode::kObserve;
  bool counters_are_new = false;  // Many ports have yet to be read twice.
  bool is_warned = false;         // A change would show in a notice, or in the master's activity.
  bool is_sweeping = false;
  // After a sweep or a change, each of these goes once over the whole fabric.
  bool owes_scan = false;
  bool owes_audit = false;
  bool owes_samples = false;
  bool is_starved = false;    // Scans have kept the last two waiting for long.
  bool may_be_muted = false;  // A switch changes so often that OpenSM may drop its traps.
};

// Tells when scans have had the spare rate for a minute more than the checks that wait behind them.
class Starvation {
 public:
  // `is_waiting` holds from `now` until the next call.
  void Note(bool is_waiting, RoundRobin::Instant now);
  bool is_long() const { return waited_ >= kLong; }

 private:
  static constexpr std::chrono::minutes kLong{1};

  bool is_waiting_ = false;
  RoundRobin::Instant noted_at_;
  RoundRobin::Instant::duration waited_{};
};

struct ProbeBudget {
  Pace managers;  // The subnet managers' states.
  Pace activity;  // The master's count of its work.
  Pace restless;  // PortStateChange of the switches that have changed lately.
  Pace rising;    // Their links that are not Active yet.
  Pace polls;     // PortStateChange of every switch.
  Pace scans;     // The state of every link.
  Pace audits;    // Everything about every port.
  Pace samples;   // A few table blocks of every switch.
  Pace looks;     // A few whole tables, while the master may be about to write new ones.
  Pace counters;
};

// Together they never exceed `probe_rate`.
ProbeBudget PacesFor(const Situation& situation, int probe_rate);

}  // namespace mapperd
