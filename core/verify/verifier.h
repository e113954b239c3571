// Proves routes safe, or says what is wrong with them. It shares no logic with the router.
//
// Routes must be aligned with their fabric; their entries may hold any byte. A link carries packets
// if Port::LinkIsUp(). The entries of absent switches are ignored.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/util/parallel.h"
#include "core/verify/incremental_state.h"
#include "core/verify/report.h"
#include "core/verify/transition.h"

namespace mapperd {

Report Verify(const Fabric& fabric, const Routes& routes, ParallelFor parallel = Serially);

// Remembers its last call, so that the next costs only what differs: the columns with another
// pointer, the entries on changed cables, and the columns that do not deliver. Any fabric and
// routes may follow any others, and no result depends on what came before. It shares ownership of
// the columns and keeps no other reference. One thread at a time may use it.
class Verifier {
 public:
  explicit Verifier(ParallelFor parallel = Serially) : parallel_(parallel) {}

  Report Check(const Fabric& fabric, const Routes& routes);

  // Checks the way from the routes `from` through `waves`, and where it ends. A wave's writes may
  // come in any order. InvalidArgument if one names an entry that does not exist, or one that
  // another write of its wave names too.
  absl::StatusOr<Transition> CheckWaves(const Fabric& fabric, const Routes& from,
                                        std::span<const std::vector<Write>> waves);

 private:
  ParallelFor parallel_;
  verify::Ledger ledger_;
};

}  // namespace mapperd
