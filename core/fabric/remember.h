// What a map remembers of a fabric.
//
// A "seen" fabric holds only what is present, as discovery or a dump gives it. A "known" one also
// holds absent nodes, cables that are down, and the hosts' reports.
#pragma once

#include <chrono>

#include "core/fabric/fabric.h"

namespace mapperd {

// Returns `seen` with what is missing from it since `known`, so that a reboot changes no
// destination. The same `seen` again gives an equal fabric until something is forgotten.
//   - A cable stays, down, until `forget_after` has passed or either end is cabled elsewhere.
//   - An absent node stays while it has a cable to another.
//   - A port with no LID keeps its LID and LMC, but loses the LID once a present port holds it.
//   - An adapter whose description names no host keeps one that did, while it has no LID or is in
//     the same switch port: a booting host's link is up long before its name is set.
//   - An adapter keeps its host's report.
Fabric Remember(const Fabric& known, const Fabric& seen, Time now,
                std::chrono::milliseconds forget_after);

}  // namespace mapperd
