// The entry point of the verifier, which proves routes safe or says what is wrong with them. It
// checks reachability, forwarding loops, and credit loops (cycles in the channel dependency graph).
// It shares no logic with the router, so that one mistake cannot fool both.
//
// Routes must be aligned with their fabric, but their entries may hold any byte. Routes are
// judged over every link that is up, as they will be once the SM has made those links Active. Only
// WaveReport::dropped is about the present, and so counts Active links alone. The entries of absent
// switches are ignored.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/multicast.h"
#include "core/util/parallel.h"
#include "core/verify/incremental_state.h"
#include "core/verify/report.h"

namespace mapperd {

// Checks `routes` from scratch.
Report Verify(const Fabric& fabric, const Routes& routes, ParallelFor parallel = Serially);

// An incremental verifier. Each call costs only what differs from the previous call: the columns
// with a different pointer, the entries on changed cables, and the columns that do not deliver. Any
// fabric and routes may follow any others, and no result depends on earlier calls.
//
// It shares ownership of the columns, and keeps no other reference to its arguments. Use it from
// one thread at a time.
class Verifier {
 public:
  explicit Verifier(ParallelFor parallel = Serially) : parallel_(parallel) {}

  Report Check(const Fabric& fabric, const Routes& routes);
  // Also checks multicast trees, which must have a row for each of the fabric's switches.
  Report Check(const Fabric& fabric, const Routes& routes, const MulticastTrees& trees);

  // Checks the transition from the routes `from` through `waves`, and the routes at its end. A
  // wave's writes may be listed in any order. Returns InvalidArgument if a write names an entry
  // that does not exist, or if a wave writes one entry twice. The turns of `trees`, if given,
  // count throughout the waves.
  absl::StatusOr<Transition> CheckWaves(const Fabric& fabric, const Routes& from,
                                        std::span<const std::vector<Write>> waves,
                                        const MulticastTrees* trees = nullptr);

 private:
  Verifier& SecondVerifier();

  ParallelFor parallel_;
  verify::IncrementalState state_;
  std::unique_ptr<Verifier> second_;  // For the Active links alone, once such a check is needed.
};

}  // namespace mapperd
