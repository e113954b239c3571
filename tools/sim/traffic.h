// A stand-in for a job's traffic: LID-routed probes, which follow the switches' tables there and
// back, sent round robin from one host of a simulator.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tools/sim/simulator.h"

namespace mapperd::test {

struct TrafficOptions {
  int probes_per_second = 5000;        // At most.
  std::chrono::seconds lifetime{600};  // It ends by itself after this.
};

struct TrafficCount {
  Lid target{};
  std::uint64_t sent = 0;
  std::uint64_t lost = 0;
  // On CLOCK_MONOTONIC, which is steady_clock's. Set if any was lost.
  std::optional<std::chrono::steady_clock::time_point> first_loss;
  std::optional<std::chrono::steady_clock::time_point> last_loss;
};

class Traffic {
 public:
  // Probes flow from when this returns until the object goes.
  static absl::StatusOr<std::unique_ptr<Traffic>> Start(Simulator& simulator, Guid node,
                                                        std::span<const Lid> targets,
                                                        const TrafficOptions& options = {});
  ~Traffic();

  // Only rounds that begin after the call count.
  absl::Status WaitForRounds(int rounds, Duration deadline = kDeadline);
  absl::Status WaitForCleanRound(Duration deadline = kDeadline);

  // The counts since the last call, in the order of the targets.
  absl::StatusOr<std::vector<TrafficCount>> Take();

 private:
  struct Progress;
  Traffic(Simulator& simulator, Process process)
      : simulator_(simulator), process_(std::move(process)) {}
  absl::StatusOr<Progress> ReadProgress();
  absl::Status WaitForRound(std::uint64_t Progress::* latest, int rounds, Duration deadline);

  Simulator& simulator_;
  Process process_;
};

std::uint64_t TotalLost(std::span<const TrafficCount> counts);

}  // namespace mapperd::test
