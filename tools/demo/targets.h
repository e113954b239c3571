// Picks the hosts and the cable that the demo acts on, from any fabric. Results point into it.
#pragma once

#include <optional>
#include <vector>

#include "core/fabric/hosts.h"
#include "core/fabric/map.h"

namespace mapperd::demo {

// The adapter on which OpenSM and mapperd run: a host's, in the largest connected part. None if no
// host has its port 1 on a switch, since ibsim attaches programs there.
std::optional<Guid> PickHead(const Fabric& fabric);

struct DemoTargets {
  std::optional<Host> rebooted;         // Not the head's host. None if that is the only one.
  std::vector<const EndPort*> senders;  // On other hosts, and far apart. Never empty.
  const EndPort* farthest = nullptr;    // A host port, from the first sender. Null if it is alone.
  // A cable between switches on a sender's route to a host, whose loss cuts nothing off.
  std::optional<PortId> cable;
};
DemoTargets PickTargets(const Map& map, Guid head);

}  // namespace mapperd::demo
