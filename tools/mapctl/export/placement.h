// Gives each host one switch and the name by which Slurm knows it. Pure.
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

  std::map<Row, Names> hosts;  // Absent ones too. Every name is safe in Slurm's files.
  std::string rail;            // Empty if none was asked for, and none was needed.
  Names devices;               // All that could be the rail.
  // Hosts that lack the rail, by the device that placed them, which is empty if it has no name.
  std::map<std::string, Names> off_rail;
  Names absent;
  Names shortened;  // Those whose domain was dropped.

  // These are not in `hosts`.
  Names unknown;     // Asked for, but on no switch of the map.
  Names unnamed;     // Present, with no name that Slurm could have for them.
  Names switchless;  // Cabled only to other hosts.
  int aggregation_nodes = 0;
};

// Places the hosts in `only`, as they are spelt there, or all if it is empty.
//
// `rail` is "DEVICE" or "DEVICE:PORT". By default it is the first device that most hosts with
// several ports have, so that no single failure changes it. A host that lacks it is placed by a
// port on one of the rail's leaves, else by the one that comes where the rail does in other hosts.
//
// InvalidArgument for a rail that no host has or a name that Slurm cannot take, and
// FailedPrecondition if no host can be placed.
absl::StatusOr<Placement> PlaceHosts(const Fabric& fabric, const std::string& rail = "",
                                     std::span<const std::string> only = {});

}  // namespace mapperd::mapctl
