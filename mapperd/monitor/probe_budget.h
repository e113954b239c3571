// Divides the `probe_rate` setting among the background checks. probe_budget.cc has the shares, and
// what each check is for. Following up a change that a check has found is not limited. Pure.
#pragma once

#include <algorithm>
#include <span>

#include "common/base/clock.h"
#include "core/fabric/map.h"

namespace mapperd {

struct Pace {
  double probes_per_second = 0;                // Zero disables the check.
  std::chrono::milliseconds shortest_round{};  // The least time for a round of all the switches.

  // How long it takes to send `probes` at this rate, which must not be zero.
  std::chrono::microseconds TimeFor(std::uint64_t probes) const {
    return std::chrono::microseconds(
        static_cast<std::int64_t>(1e6 * static_cast<double>(probes) / probes_per_second));
  }
};

// Schedules one background check over all the switches, at a given probe rate.
//
// Each turn takes the next few switches: call Next(), check those switches, and call RecordCost().
// The next turn is due after the time that this turn's probes take at the given rate. For example,
// 100 probes at 1,000 a second take 0.1 s.
class RoundRobin {
 public:
  void SetPace(Pace pace) { pace_ = pace; }  // Also changes the current due().

  Clock::time_point due() const {
    if (pace_.probes_per_second == 0) return kNever;
    const Clock::time_point paid = began_ + pace_.TimeFor(cost_);
    return ends_round_ ? std::max(paid, round_began_ + pace_.shortest_round) : paid;
  }
  std::size_t rounds() const { return rounds_; }

  // Sets how many switches are still to be checked soon. Next() subtracts the switches that it
  // returns. The caller raises the pace while has_backlog() is true.
  void SetBacklog(std::size_t switches) { backlog_ = switches; }
  bool has_backlog() const { return backlog_ > 0; }

  // Starts a turn, and returns its switches: about a tenth of a second's worth of probes.
  std::span<const Guid> Next(std::span<const Guid> switches, Clock::time_point now) {
    if (next_ >= switches.size()) next_ = 0;
    if (next_ == 0) round_began_ = now;
    const auto count = static_cast<std::size_t>(pace_.probes_per_second / 10 / probes_per_switch_);
    const auto some =
        switches.subspan(next_, std::min(std::max<std::size_t>(count, 1), switches.size() - next_));
    taken_ = some.size();
    next_ += taken_;
    backlog_ -= some.empty() ? backlog_ : std::min(backlog_, taken_);
    ends_round_ = next_ == switches.size();
    began_ = now;
    return some;
  }

  // Ends the turn, which took this many probes.
  void RecordCost(std::uint64_t probes) {
    cost_ = probes;
    if (taken_ > 0) {
      probes_per_switch_ = std::max(static_cast<double>(probes) / static_cast<double>(taken_), 1.0);
    }
    rounds_ += ends_round_;
  }

  // Uses a turn for other work, which began at `now` and took this many probes.
  void ChargeOtherWork(std::uint64_t probes, Clock::time_point now) {
    began_ = now;
    cost_ = probes;
  }

 private:
  Pace pace_;
  double probes_per_switch_ = 100;
  std::uint64_t cost_ = 0;
  std::size_t next_ = 0;
  std::size_t taken_ = 0;
  std::size_t rounds_ = 0;
  std::size_t backlog_ = 0;
  bool ends_round_ = false;
  Clock::time_point began_;
  Clock::time_point round_began_;
};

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
  void Note(bool is_waiting, Clock::time_point now) {
    const Clock::duration passed = now - noted_at_;
    waited_ =
        std::clamp<Clock::duration>(waited_ + (is_waiting_ ? passed : -passed), {}, 2 * kThreshold);
    is_waiting_ = is_waiting;
    noted_at_ = now;
  }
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
