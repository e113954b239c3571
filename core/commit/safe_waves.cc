#include "core/commit/safe_waves.h"

#include "absl/strings/str_join.h"

namespace mapperd {

absl::StatusOr<Waves> PlanSafeWaves(Verifier& verifier, const Routes& from, const Map& map) {
  Waves waves = PlanWaves(map.fabric, from, map.routing);
  // From blank tables every mixture is a part of the map, which was verified before its commit.
  // Listing the writes of a whole cold fabric would take twelve times the memory of its routes.
  if (waves.states.empty() || (waves.states.size() == 1 && IsBlank(from))) return waves;

  std::vector<std::vector<Write>> writes;
  writes.reserve(waves.states.size());
  const Routes* before = &from;
  for (const Routes& state : waves.states) {
    writes.push_back(Difference(*std::exchange(before, &state), state));
  }
  const absl::StatusOr<Transition> transition = verifier.CheckWaves(map.fabric, from, writes);
  if (!transition.ok()) return transition.status();
  const auto is_blank = [](const Write& write) { return write.port == kNoRoute; };
  bool drops_unannounced = false;
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const bool may_drop = waves.paused > 0 && std::ranges::all_of(writes[i], is_blank);
    drops_unannounced |= transition->waves[i].dropped > 0 && !may_drop;
  }
  if (!transition->AddsNoLoop() || drops_unannounced) {
    return absl::InternalError("the verifier rejects the planned order of writes: " +
                               absl::StrJoin(Describe(map.fabric, *transition), "; "));
  }
  return waves;
}

}  // namespace mapperd
