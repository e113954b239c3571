// What the verifier finds on the way from one set of routes to another. The writes come in waves:
// inside a wave any subset may have landed, and the next starts when all have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/verify/report.h"

namespace mapperd {

struct WaveReport {
  // A forwarding loop that some mixture has, through an entry that the wave writes.
  std::optional<ForwardingLoop> loop;
  // A credit loop among the old and new entries together, through a channel that lay on none
  // before the wave. Empty if there is none.
  Cycle credit_loop;
  // Ordered pairs of present hosts with a route that delivers before the wave, and not in some
  // mixture. Routes from or to switches and aggregation nodes may pause.
  std::uint64_t dropped = 0;

  friend bool operator==(const WaveReport&, const WaveReport&) = default;
};

struct Transition {
  std::vector<WaveReport> waves;
  Routes routes;  // After the last wave.
  Report report;  // On those routes.

  bool AddsNoLoop() const;
  std::uint64_t Dropped() const;  // The sum over the waves.
  // Judges the way alone. Whether it ends well is in `report`.
  bool Safe() const { return AddsNoLoop() && Dropped() == 0; }
};

// What is wrong with the waves, a line each. Empty if the transition is safe.
std::vector<std::string> Describe(const Fabric& fabric, const Transition& transition);

}  // namespace mapperd
