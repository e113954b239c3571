#include "core/commit/safe_waves.h"

#include "absl/strings/str_join.h"
#include "core/commit/safe_multicast.h"
#include "core/util/status_macros.h"

namespace mapperd {
namespace {

// Whether each of `writes` replaces an entry that leads to no switch.
bool OnlyFillsGaps(const Fabric& fabric, const Routes& before, std::span<const Write> writes) {
  return std::ranges::none_of(writes, [&](const Write& write) {
    const std::vector<Port>& ports = fabric.SwitchAt(write.row).ports;
    const std::size_t old = Raw((*before.columns[write.column])[write.row]);
    return old < ports.size() && ports[old].LinkIsUp() && fabric.RowOf(ports[old].peer->node);
  });
}

}  // namespace

absl::Status CheckPlan(Verifier& verifier, const Routes& from, const Map& map, const Waves& waves,
                       const MulticastTrees* trees) {
  // Starting from blank LFTs, every intermediate state is a subset of the verified map.
  // Listing the writes of a whole cold fabric would take twelve times the memory of its routes.
  if (waves.states.empty() || (waves.states.size() == 1 && IsBlank(from))) return absl::OkStatus();

  std::vector<std::vector<Write>> writes;
  writes.reserve(waves.states.size());
  const Routes* before = nullptr;
  const Routes* after = &from;
  for (const Routes& state : waves.states) {
    before = std::exchange(after, &state);
    writes.push_back(Difference(*before, state));
  }
  ASSIGN_OR_RETURN(Transition transition, verifier.CheckWaves(map.fabric, from, writes, trees));
  // Routes that were taken over with a credit loop form it again, as when a switch has rebooted. If
  // the last wave only fills gaps, it forms no loop but those of the map itself.
  if (map.routing.fit == Routing::Fit::kInherited &&
      OnlyFillsGaps(map.fabric, *before, writes.back())) {
    transition.waves.back().credit_loop.clear();
  }
  const auto is_blank = [](const Write& write) { return write.port == kNoRoute; };
  bool drops_unannounced = false;
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const bool may_drop = waves.paused > 0 && std::ranges::all_of(writes[i], is_blank);
    drops_unannounced |= transition.waves[i].dropped > 0 && !may_drop;
  }
  if (transition.AddsNoLoop() && !drops_unannounced) return absl::OkStatus();
  return absl::InternalError("the verifier rejects the planned order of writes: " +
                             absl::StrJoin(Describe(map.fabric, transition), "; "));
}

absl::StatusOr<Waves> PlanSafeWaves(Verifier& verifier, const Routes& from, const Map& map) {
  Waves waves = PlanWaves(map.fabric, from, map.routing);
  waves.multicast = PlanMulticast(map);
  if (CheckPlan(verifier, from, map, waves, waves.multicast.trees.get()).ok()) return waves;
  PauseMulticast(verifier, map, waves.multicast);
  if (!CheckPlan(verifier, from, map, waves).ok()) {
    const MulticastPlan multicast = waves.multicast;
    waves = PlanWavesWithPause(map.fabric, from, map.routing);
    waves.multicast = multicast;
    RETURN_IF_ERROR(CheckPlan(verifier, from, map, waves));
  }
  return waves;
}

}  // namespace mapperd
