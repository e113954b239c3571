// Finds the problems that `mapctl status` shows about a map: faults in its routes, and the lack of
// a master subnet manager (SM). Pure.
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

}  // namespace mapperd
