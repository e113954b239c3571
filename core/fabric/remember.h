// What a map remembers of nodes and cables that have gone.
//
// A "seen" fabric holds only what is present, as discovery or a dump gives it. A "known" fabric
// also holds absent nodes, cables that are down, and the hosts' reports.
#pragma once

#include <chrono>

#include "core/fabric/fabric.h"

namespace mapperd {

// Returns the next known fabric: `seen`, plus the parts of `known` that are now missing. A reboot
// therefore changes no destination. The same `seen` again gives an equal fabric, until something is
// forgotten.
//   - A cable stays, as down, until `forget_after` has passed or either end is cabled elsewhere.
//   - An absent node stays while it has a cable to another node.
//   - A port with no LID keeps its old LID and LMC. It loses the LID once a present port has it.
//   - An adapter whose description names no host keeps an old description that did, as long as it
//     has no LID or is on the same switch port. A booting host's link is up long before its name is
//     set.
//   - An adapter keeps its host's report.
Fabric Remember(const Fabric& known, const Fabric& seen, Time now,
                std::chrono::milliseconds forget_after);

}  // namespace mapperd
