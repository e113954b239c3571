// Decides whether route mode may take a fabric over from another routing engine. `mapctl preflight`
// and the daemon both ask JudgeHandover(), so they cannot disagree on the same facts. Pure.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/map.h"
#include "core/fabric/opensm_facts.h"
#include "core/verify/report.h"

namespace mapperd {

// What is known about a fabric, apart from its nodes and cables. An empty optional means unknown.
struct HandoverFacts {
  std::optional<Report> tables;  // The verifier's report on the LFTs in the switches.
  LaneCheck lanes;
  bool is_discovered = true;  // False for a dump, which does not show adaptive routing.
  bool knows_virtual_ports = true;

  std::string opensm_version;         // "OpenSM 3.3.23" or "3.3.23". Empty if unknown.
  std::optional<OpenSmFacts> plugin;  // Set once the master OpenSM has loaded the plug-in.
  // The ports of OpenSM's node that are on other subnets, whose OpenSMs read the same settings.
  std::optional<std::vector<Guid>> other_subnets;
  bool must_route = false;  // As an earlier verdict on this plug-in has found.

  // The daemon's settings of these names.
  bool take_over_adaptive = false;
  bool take_over_unsupported = false;
};

struct HandoverVerdict {
  enum class Action : std::uint8_t {
    kUnknown,           // Nothing is known to stand in the way, and the LFTs are unknown.
    kKeepRoutes,        // The working routes between hosts stay as they are.
    kRouteFromScratch,  // No route between hosts works.
    kReplaceRoutes,     // The routes need lanes, and no engine is left that could assign those.
    kRefuse,
  };
  enum class Check : std::uint8_t {
    kTables,
    kLanes,
    kAdaptiveRouting,
    kVirtualPorts,
    kChips,
    kOtherSubnets,
  };
  // All text is printable, and has no final full stop.
  struct Obstacle {
    Check check = Check::kTables;
    std::string summary;
    std::string next_step;
    std::vector<Guid> nodes;
  };
  struct Gap {
    Check check = Check::kTables;
    std::string reason;
  };

  Action action = Action::kUnknown;
  std::vector<Obstacle> obstacles;  // Each is a reason to refuse.
  std::vector<Obstacle> warnings;   // Obstacles that do not stop this hand-over.
  std::vector<Gap> unchecked;       // What could hide a further obstacle.
  // A refusal would leave the fabric unsafe or unrepaired, so every obstacle is only a warning.
  bool must_route = false;
};

HandoverVerdict JudgeHandover(const Fabric& fabric, const HandoverFacts& facts);

// Reads "3.3.23" or "OpenSM 5.17.0.MLNX20231105". Needs at least two numbers.
using OpenSmVersion = std::array<int, 3>;
std::optional<OpenSmVersion> ParseOpenSmVersion(std::string_view text);

// Stable names for scripts: "keep-routes", "adaptive-routing", ...
std::string_view ToString(HandoverVerdict::Action action);
std::string_view ToString(HandoverVerdict::Check check);

}  // namespace mapperd
