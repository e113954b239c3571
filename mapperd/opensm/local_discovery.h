// Makes OpenSM discover some switches again, with their adapters, and leaves its records of all
// other nodes as they are. OpenSM's own receivers read and record everything: they follow each link
// of such a switch, and stop at the switches that count as discovered.
#pragma once

#include "absl/status/status.h"
#include "mapperd/opensm/logic/local_sweeps.h"
#include "mapperd/opensm/opensm_subnet.h"

namespace mapperd::opensm {

// Also reads the far end of each link between switches that has changed, and any new switch. Call
// it without OpenSM's lock, while no other sweep can run. An error says what was unusual: only a
// full sweep may then follow.
absl::Status DiscoverLocally(osm_opensm& opensm, OpenSmSubnet& subnet, const LocalSweep& sweep);

}  // namespace mapperd::opensm
