// Plans an install, or as much of it as is safe while some switches take no writes.
#pragma once

#include <set>

#include "absl/status/status.h"
#include "core/routing/waves.h"
#include "core/verify/verifier.h"

namespace mapperd::install {

struct PlanInputs {
  std::shared_ptr<const Map> map;
  Routes from;             // What the plug-in holds, aligned with the map's fabric.
  std::set<Guid> skipped;  // The switches whose entries must stay as they are.
  // Writes that may or may not have landed on `from`, ascending. All are at skipped switches.
  std::vector<Write> unconfirmed;
  bool has_obsolete_entries =
      false;                     // The switches also route to ports that the map has forgotten.
  bool relies_on_lanes = false;  // `from` may be free of deadlock only on several virtual lanes.
  // The skipped switches whose LFTs could not be read, and what they probably hold where `from` is
  // blank. The plan protects the routes through them, but moves no route onto them.
  std::set<Guid> unread;
  std::vector<Write> guesses;
  // There are no guesses to trust. Any write might then close a loop with those switches, so the
  // plan leaves alone every switch that Active links join to them.
  bool distrusts_guesses = false;
};

struct Plan {
  Waves waves;
  absl::Status rejection;  // Why the verifier accepts no way to the map, if it does not.
};

// Returns the waves that lead to the map's routes. If switches are skipped, or if the verifier
// rejects every complete plan, the waves go only part of the way. Such waves pause no route, and
// are safe whichever of the unconfirmed writes have landed. Pure.
Plan PlanInstall(Verifier& verifier, const PlanInputs& inputs);

// Returns those writes of the planned `states` that are safe without the skipped switches, as the
// routes after each wave. `states` need not be safe: the verifier checks every wave of the result.
std::vector<Routes> SafePartOf(Verifier& verifier, const PlanInputs& inputs,
                               std::span<const Routes> states);

}  // namespace mapperd::install
