#include "mapperd/monitor/probe_budget.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// Below, a rate is in hundredths of the probe rate.

// Traps tell of most changes, but a repair waits for each one that is missed.
// A sweep reads every switch itself, and new links wait for its end, so polls make way for it.
ProbeBudget WhileRouting(const Situation& now) {
  return {.managers = {1, 1s},
          .restless = {now.is_sweeping && !now.may_be_muted ? 3. : 20., 50ms},
          .polls = {now.is_sweeping ? 5. : 35., 250ms},
          .audits = {20, 5s},
          .samples = {14, 1s},
          .looks = {now.counters_are_new ? 1. : 8.},  // Only while it declines to take over.
          .counters = now.counters_are_new ? Pace{9, 2s} : Pace{2, 5s}};
}

// At rest little is sent. What that leaves goes to the most pressing of the checks that are owed.
ProbeBudget WhileObserving(const Situation& now) {
  ProbeBudget paces{.managers = {1, 1s},
                    .activity = {1, 200ms},
                    .restless = {5, 250ms},
                    .rising = {5, 250ms},
                    .polls = {4, 5s},
                    .audits = {1, 30s},
                    .samples = {2, 5s},
                    .looks = {10},
                    .counters = {2, 5s}};
  double spare = 69;
  const auto hasten = [&](Pace& pace, double share, std::chrono::milliseconds shortest_round) {
    pace = {pace.probes_per_second + share, shortest_round};
    spare -= share;
  };
  // PortStateChange costs far less than a scan, but the master clears it in the course of a sweep.
  if (now.is_sweeping || !now.is_warned) hasten(paces.polls, 8, 250ms);
  const bool scans = now.owes_scan || !now.is_warned;
  if (now.counters_are_new) hasten(paces.counters, scans ? 6 : spare, 2s);
  // Little is kept back, as a fault that no notice tells of still waits for the scan.
  const bool shares = now.is_starved && (now.owes_audit || now.owes_samples);
  if (scans) hasten(paces.scans, shares ? spare - 8 : spare, 500ms);
  if (now.owes_audit) hasten(paces.audits, now.owes_samples ? spare / 2 : spare, 1s);
  if (now.owes_samples) hasten(paces.samples, spare, 250ms);
  return paces;
}

}  // namespace

void Starvation::Note(bool is_waiting, RoundRobin::Instant now) {
  const RoundRobin::Instant::duration passed = now - noted_at_;
  waited_ = std::clamp<RoundRobin::Instant::duration>(waited_ + (is_waiting_ ? passed : -passed),
                                                      0s, 2 * kLong);
  is_waiting_ = is_waiting;
  noted_at_ = now;
}

ProbeBudget PacesFor(const Situation& situation, int probe_rate) {
  ProbeBudget paces =
      situation.mode == Mode::kRoute ? WhileRouting(situation) : WhileObserving(situation);
  for (Pace* pace : {&paces.managers, &paces.activity, &paces.restless, &paces.rising, &paces.polls,
                     &paces.scans, &paces.audits, &paces.samples, &paces.looks, &paces.counters}) {
    pace->probes_per_second *= probe_rate / 100.0;
  }
  return paces;
}

}  // namespace mapperd
