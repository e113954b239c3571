// What `mapctl status` says about a map. Pure.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/fabric/map.h"
#include "core/verify/report.h"

namespace mapperd {

// Each problem is one line that says what to do.
std::vector<std::string> ProblemsOfRoutes(const Map& map, const Report& report);

// A manager that is discovering is about to be master, unless that lasts.
class ManagerWatch {
 public:
  using Instant = std::chrono::steady_clock::time_point;
  std::vector<std::string> Problems(const Fabric& fabric, Instant now);

 private:
  std::optional<Instant> discovering_since_;
};

// For these, of which there must be some: the caveat, and why route mode only observes.
std::string NoteOfAdaptive(const Fabric& fabric, std::span<const Guid> switches);
std::string ProblemOfAdaptive(const Fabric& fabric, std::span<const Guid> switches);

}  // namespace mapperd
