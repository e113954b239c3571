// Finds the problems that `mapctl status` shows about a map: faults in its routes, the lack of a
// master subnet manager (SM), and adaptive routing. Pure.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/fabric/map.h"
#include "core/fabric/problem.h"
#include "core/verify/report.h"

namespace mapperd {

// Returns the worst fault that the verifier found in the routes of `map`, or no problem if they
// are safe. A credit loop that the map's lanes break is no fault.
std::vector<Problem> ProblemsOfRoutes(const Map& map, const Report& on_one_lane);

// Returns one problem if the map has unhealthy links, and one if `stranded` routes cannot go home.
std::vector<Problem> ProblemsOfUnhealthyLinks(const Map& map);
std::vector<Problem> ProblemsOfStrandedRoutes(std::uint64_t stranded);

// Reports that no SM is master. An SM in the Discovering state is normally about to become master,
// so it counts as a problem only after two minutes.
class MissingMasterDetector {
 public:
  using Instant = std::chrono::steady_clock::time_point;
  std::vector<Problem> Problems(const Fabric& fabric, Instant now);

 private:
  std::optional<Instant> discovering_since_;
};

// In both functions, `switches` lists the switches that may route adaptively. It must not be empty.
// The note says that the map's routes are approximate. The problem says why route mode only
// observes.
std::string NoteOfAdaptive(const Fabric& fabric, std::span<const Guid> switches);
Problem ProblemOfAdaptive(const Fabric& fabric, std::span<const Guid> switches);

}  // namespace mapperd
