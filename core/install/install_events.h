// The inputs and the outputs of InstallMachine. An event says what has happened. An effect is work
// for the caller, and its comment names the events that answer it.
#pragma once

#include <set>
#include <variant>
#include <vector>

#include "core/fabric/paths.h"
#include "core/fabric/problem.h"
#include "core/install/install_plan.h"
#include "core/install/plugin_state.h"

namespace mapperd::install {

using MapPtr = std::shared_ptr<const Map>;

// Pairs a wave with its answer. The answer to an abandoned wave is ignored.
enum class WaveId : std::uint64_t {};

// Events: the coordinator's calls, which mapperd/install/installer.h describes.

struct InstallRequested {
  InstallRequest request;
  std::uint64_t snapshot = 0;
};
struct StopRequested {
  MapPtr map;
};
struct ReleaseRequested {
  std::uint64_t sweep = 0;
};
struct SweepRequested {};
struct ChangesFound {  // At switches that have sent no trap.
  std::set<Guid> switches;
};
struct RefusalRequested {};
struct BlocksSuspected {
  Blocks blocks;
};

// Events: the plug-ins and the time.

struct PluginsChanged {
  std::vector<PluginState> plugins;  // All that are connected now.
};
struct SweepEnded {
  std::uint64_t blocks = 0;  // That the sweep wrote.
};
// Time has passed. Due at InstallMachine::next_tick(). Only a Tick starts an attempt, so that the
// caller can first deliver the other events that it has.
struct Tick {};

// Events: answers to effects.

struct Planned {
  Plan plan;
};
struct WaveWritten {
  WaveId wave{};
  // The wave's routes, with the old entries wherever a write was not confirmed.
  std::shared_ptr<const LftSnapshot> held;
  std::uint64_t blocks = 0;
  std::vector<Guid> failed;
  bool in_sync = false;  // OpenSM has brought the subnet up, and knows every switch of the wave.
  std::vector<Guid> drifted;
  std::uint64_t drifted_blocks = 0;
};
// The plug-in has gone, or no longer has the wave's LFT snapshot. Any part of the wave may have
// been written. The next snapshot tells which.
struct WaveLost {
  WaveId wave{};
};
// Nothing was written, since the map does not know that some links have become Active.
struct WaveOutdated {
  WaveId wave{};
  std::vector<Guid> switches;  // At the ends of those links.
};

using Event = std::variant<InstallRequested, StopRequested, ReleaseRequested, SweepRequested,
                           ChangesFound, RefusalRequested, BlocksSuspected, PluginsChanged,
                           SweepEnded, Tick, Planned, WaveWritten, WaveLost, WaveOutdated>;

// Effects: the install.

// Answered by Planned with the result of PlanInstall(), which must be the next event.
struct MakePlan {
  PlanInputs inputs;
};
// Answered by WaveWritten, WaveLost or WaveOutdated. An answer may take any time.
struct WriteWave {
  WaveId id{};
  PluginId plugin{};
  MapPtr map;
  std::shared_ptr<const LftSnapshot> from;
  Routes to;
  absl::flat_hash_map<Guid, DirectedRoute> paths;  // The wave writes no other switch.
  Blocks suspect_blocks;  // To be read back first, and rewritten if they differ.
  // `to` is the map's routes. Once they are written, the plug-in lets held links become Active.
  bool is_last = false;
  std::optional<MulticastPlan> multicast;  // None for a wave that only rewrites blocks.
};
// The verifier should check this map now, so that it can check the next repair incrementally.
struct PrepareVerifier {
  MapPtr map;
};

// Effects: the other commands for the plug-ins. None has an answer.

struct FollowMap {
  MapPtr map;  // Defines our subnet from now on.
};
struct ShareAddresses {};  // Sends that map's LIDs to each of our plug-ins that lacks them.
struct ReleaseSweep {
  PluginId plugin{};
  std::uint64_t sweep = 0;
};
struct StartSweep {
  PluginId plugin{};
};
struct SweepSwitches {
  PluginId plugin{};
  std::set<Guid> switches;
};
struct RefuseHandover {
  PluginId plugin{};
};
// The plug-in then connects again, and sends a new LFT snapshot.
struct HangUp {
  PluginId plugin{};
};
using PluginCommand = std::variant<FollowMap, ShareAddresses, ReleaseSweep, StartSweep,
                                   SweepSwitches, RefuseHandover, HangUp>;

// Effects: news for the coordinator and the map publisher.

struct LocalMasterChanged {
  bool is_present = false;
};
struct OfferSnapshot {
  std::shared_ptr<const LftSnapshot> snapshot;
};
struct ProbeSwitches {
  std::set<Guid> switches;
};
struct AttemptEnded {
  InstallRequest request;  // `installed` is the result.
};
// A newer map came before any attempt ended.
struct Superseded {
  InstallRequest request;
};

// Effects: the daemon's status.

// Replaces the installer's earlier problems and notes.
struct ShowStatus {
  std::vector<Problem> problems;
  std::vector<std::string> notes;

  friend bool operator==(const ShowStatus&, const ShowStatus&) = default;
};
struct ShowDrift {
  std::string note;
};
struct CountBlocks {
  std::uint64_t written = 0;
  std::uint64_t mended = 0;  // Of those, the blocks that had drifted.
};

using Effect = std::variant<MakePlan, WriteWave, PrepareVerifier, PluginCommand, LocalMasterChanged,
                            OfferSnapshot, ProbeSwitches, AttemptEnded, Superseded, ShowStatus,
                            ShowDrift, CountBlocks>;

}  // namespace mapperd::install
