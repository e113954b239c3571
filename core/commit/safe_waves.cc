#include "core/commit/safe_waves.h"

#include "absl/strings/str_join.h"
#include "core/util/status_macros.h"

namespace mapperd {

absl::StatusOr<Waves> PlanSafeWaves(Verifier& verifier, const Routes& from, const Map& map) {
  Waves waves = PlanWaves(map.fabric, from, map.routing);
  // Starting from blank LFTs, every intermediate state is a subset of the verified map.
  // Listing the writes of a whole cold fabric would take twelve times the memory of its routes.
  if (waves.states.empty() || (waves.states.size() == 1 && IsBlank(from))) return waves;

  std::vector<std::vector<Write>> writes;
  writes.reserve(waves.states.size());
  const Routes* before = &from;
  for (const Routes& state : waves.states) {
    writes.push_back(Difference(*std::exchange(before, &state), state));
  }
  ASSIGN_OR_RETURN(const Transition transition, verifier.CheckWaves(map.fabric, from, writes));
  const auto is_blank = [](const Write& write) { return write.port == kNoRoute; };
  bool drops_unannounced = false;
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const bool may_drop = waves.paused > 0 && std::ranges::all_of(writes[i], is_blank);
    drops_unannounced |= transition.waves[i].dropped > 0 && !may_drop;
  }
  if (!transition.AddsNoLoop() || drops_unannounced) {
    return absl::InternalError("the verifier rejects the planned order of writes: " +
                               absl::StrJoin(Describe(map.fabric, transition), "; "));
  }
  return waves;
}

}  // namespace mapperd
