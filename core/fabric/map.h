// The map: everything that one epoch says about a subnet.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"

namespace mapperd {

enum class Mode : std::uint8_t { kObserve, kRoute };

inline std::string_view ToString(Mode mode) { return mode == Mode::kRoute ? "route" : "observe"; }

// What the router carries from one epoch to the next. In observe mode only `routes` is set.
struct Routing {
  Routes routes;
  // Each destination's "home" routes: the entries that its column returns to once the failed links
  // have recovered. Most homes are the same pointers as in `routes`.
  std::vector<Column> homes;
  // The up*/down* order of all the switches. A route first moves to earlier switches in this order
  // ("up"), and then to later switches ("down").
  std::vector<Guid> order;
  std::vector<Guid> home_order;  // The order under which the homes were computed.
  // How the routes relate to `order`.
  enum class Fit : std::uint8_t {
    kUpDown,    // Every route is an up*/down* route in `order`.
    kAcyclic,   // Some host routes break the order, but there is no credit loop.
    kInherited  // Adopted from another engine with its credit loops, until a forced rebalance.
  };
  Fit fit = Fit::kUpDown;

  friend bool operator==(const Routing& a, const Routing& b) {
    return a.routes == b.routes && a.order == b.order && a.home_order == b.home_order &&
           a.fit == b.fit && std::ranges::equal(a.homes, b.homes, SameColumn);
  }
};

// What admins have asked for. It survives restarts.
struct Policy {
  std::set<PortId> drained_links;  // Each is named by the end with the lower PortId.
  std::set<Guid> drained_nodes;    // Switches, and hosts' adapters.
  bool frozen = false;             // Only repairs move routes.

  friend bool operator==(const Policy&, const Policy&) = default;
};

// A link between switches that is in hold-down after a failure, or that has failed recently.
struct Hold {
  PortId link;       // The end with the lower PortId.
  int strikes = 0;   // Failures in close succession; each doubles the hold-down.
  bool held = true;  // In hold-down: no route moves onto it if there is another path.

  friend bool operator==(const Hold&, const Hold&) = default;
};

// A P_Key. The top bit marks a full member.
enum class PKey : std::uint16_t {};

struct PathRules;

// The master SM's PathRules, or null if it has not reported them. Compares by value.
struct OptionalPathRules {
  std::shared_ptr<const PathRules> rules;

  friend bool operator==(const OptionalPathRules& a, const OptionalPathRules& b) {
    return a.rules == b.rules || (a.rules && b.rules && Same(*a.rules, *b.rules));
  }
  static bool Same(const PathRules& a, const PathRules& b);
};

// Whether virtual lanes break the credit loops that another engine's host routes have on one lane.
struct LaneCheck {
  enum class Result : std::uint8_t {
    kNotExamined,  // There is no such loop, or the lanes could not be read.
    kPending,
    kLoop,    // `loop` is a credit loop even with the lanes.
    kNoLoop,  // The routes of the `examined` pairs have no credit loop.
  };
  Result result = Result::kNotExamined;
  std::uint32_t lanes = 0;     // How many lanes the examined routes use.
  std::uint64_t pairs = 0;     // Of a sending host port and a LID of another host port.
  std::uint64_t examined = 0;  // Of those pairs.
  std::vector<PortId> loop;

  friend bool operator==(const LaneCheck&, const LaneCheck&) = default;
};

struct Map {
  std::string cluster;
  Epoch epoch{};  // Zero for a map made from a dump.
  Mode mode = Mode::kObserve;
  Time changed_at{};
  Fabric fabric;
  Routing routing;  // Aligned with the fabric.
  Policy policy;
  std::vector<Hold> holds;  // Sorted by link.
  OptionalPathRules paths;
  // In route mode, the links that the master SM marks unhealthy, each named by its lower end.
  std::set<PortId> unhealthy_links;
  // These two are set only in observe mode.
  LaneCheck lane_check;
  bool knows_virtual_ports = false;  // Dumps and older releases do not set Port::virtual_ports.

  friend bool operator==(const Map&, const Map&) = default;
};

// IsDrained() and IsHeld() describe the cable at `end`, which must have one. A cable also counts as
// drained if the node at either end is drained.
inline bool IsDrained(const Map& map, PortId end) {
  const PortId peer = *map.fabric.Find(end)->peer;
  return map.policy.drained_links.contains(std::min(end, peer)) ||
         map.policy.drained_nodes.contains(end.node) ||
         map.policy.drained_nodes.contains(peer.node);
}
inline bool IsHeld(const Map& map, PortId end) {
  const PortId link = std::min(end, *map.fabric.Find(end)->peer);
  const auto hold = std::ranges::lower_bound(map.holds, link, {}, &Hold::link);
  return hold != map.holds.end() && hold->link == link && hold->held;
}

// Counts of ordered pairs of host ports that are present before and after a change.
struct Disturbance {
  std::uint64_t broken = 0;  // The old route does not deliver on the new fabric.
  std::uint64_t moved = 0;   // The new route delivers, and differs from the old route.
  std::uint64_t excess = 0;  // Moved, though not broken.

  friend bool operator==(const Disturbance&, const Disturbance&) = default;
};

// The timed steps in the making of an epoch. kUnknown is a step of a later release.
enum class StepKind : std::uint8_t {
  kProbe,
  kRoute,
  kVerify,
  kAgree,
  kCommit,
  kPlan,
  kInstall,
  kActivate,
  kUnknown
};

// The steps' names, by StepKind. They are stored in records and shown to users, so they are fixed.
inline constexpr std::array<std::string_view, 8> kStepNames = {
    "probe", "route", "verify", "agree", "commit", "plan", "install", "activate"};

// How far an epoch is known to have got. The later states are recorded after the commit, on a
// best-effort basis, so an epoch may have got further than its record says.
enum class InstallState : std::uint8_t {
  kCommitted,  // The map is in the store. The record's `routes` may not have been counted yet.
  kActivated,  // The map was announced to the nodes, and `routes` has been counted.
  // The epoch needed LFT writes, and all its waves were written. An epoch that needed no write
  // stays kActivated.
  kInstalled,
};

// What happened in one epoch, for `mapctl history`.
struct EpochRecord {
  struct Step {
    StepKind kind = StepKind::kUnknown;
    std::chrono::microseconds took{};
    std::string unknown_name{};  // Set only for kUnknown.

    std::string name() const {
      return kind == StepKind::kUnknown ? unknown_name
                                        : std::string(kStepNames[static_cast<std::size_t>(kind)]);
    }
    friend bool operator==(const Step&, const Step&) = default;
  };
  Epoch epoch{};
  Time at{};
  std::string cause;  // One printable line.
  Disturbance routes;
  std::uint64_t paused = 0;  // Entries of working host routes that were blank for a wave.
  std::uint32_t waves = 0;
  std::uint64_t blocks = 0;  // Table blocks written.
  std::vector<Step> steps;   // For people and metrics. Code should test `install_state`.
  InstallState install_state = InstallState::kCommitted;
  // How the nodes answered. The lists hold printable lines, and only the first few.
  std::uint32_t asked = 0;
  std::uint32_t acknowledged = 0;
  std::vector<std::string> silent;
  std::vector<std::string> objections;

  friend bool operator==(const EpochRecord&, const EpochRecord&) = default;
};

}  // namespace mapperd
