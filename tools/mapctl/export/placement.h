// Assigns each host to one switch, and gives it the name by which Slurm knows it. Pure.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"

namespace mapperd::mapctl {

struct Placement {
  using Names = std::vector<std::string>;

  std::map<Row, Names> hosts;  // Includes absent hosts. Every name is safe in Slurm's files.
  std::string rail;            // Empty if none was asked for, and none was needed.
  Names devices;               // The device names that could serve as the rail.
  // Hosts that lack the rail, keyed by the device that placed them instead. An unnamed device is
  // "".
  std::map<std::string, Names> off_rail;
  Names absent;
  Names shortened;  // Hosts whose domain was dropped.

  // These are not in `hosts`.
  Names unknown;     // Asked for, but on no switch of the map.
  Names unnamed;     // Present, but with no name that Slurm would accept.
  Names switchless;  // Cabled only to other hosts.
  int aggregation_nodes = 0;
};

// Places the hosts in `only`, as they are spelt there, or all if it is empty.
//
// `rail` is "DEVICE" or "DEVICE:PORT". By default it is the first device that most hosts with
// several ports have, so that no single failure changes it. A host that lacks the rail is placed by
// a port on one of the rail's leaves. Failing that, it is placed by the port that has the rail's
// usual position among a host's ports.
//
// InvalidArgument for a rail that no host has or a name that Slurm cannot take, and
// FailedPrecondition if no host can be placed.
absl::StatusOr<Placement> PlaceHosts(const Fabric& fabric, const std::string& rail = "",
                                     std::span<const std::string> only = {});

}  // namespace mapperd::mapctl
