// Finds the node or port that an admin's text names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/hosts.h"

namespace mapperd {

// The Find functions accept these forms, in any letter case:
//   node7, node7.example.org, CLUSTER/node7  a host, where CLUSTER is `cluster`
//   node7:mlx5_0, "node7 mlx5_0"             one of its adapters
//   node7:2, node7:mlx5_0:2                  an adapter's port
//   leaf07                                   a switch, by its mapped name, its description, or the
//                                            NAME in "MF0;NAME:MQM8700/U1"
//   0x0002c90300080e85, H-0002c90300080e85   a node's or a port's GUID
//   12, lid:12                               a LID
// Text that matches nothing is NotFound, with a suggestion if a name is close. Text with several
// matches is InvalidArgument, and the message lists them. A result points into the fabric, and may
// be a node that is only remembered. Each call indexes all the fabric's names.
absl::StatusOr<const EndPort*> FindEndPort(const Fabric& fabric, std::string_view text,
                                           std::string_view cluster = {});
// All the end ports of one host, adapter or switch, in the order of Host::ports. Never empty.
absl::StatusOr<std::vector<const EndPort*>> FindEndPorts(const Fabric& fabric,
                                                         std::string_view text,
                                                         std::string_view cluster = {});
absl::StatusOr<const Node*> FindNode(const Fabric& fabric, std::string_view text,
                                     std::string_view cluster = {});
// Finds a port that can have a cable: "leaf07:12", "leaf07 port 12", or any text that matches
// exactly one port of an adapter.
absl::StatusOr<PortId> FindPort(const Fabric& fabric, std::string_view text,
                                std::string_view cluster = {});

enum class PreferredKind { kAny, kHost, kSwitch };

// Like FindEndPorts(), but a name that both a host and a switch have means the preferred kind. Only
// names of that kind are suggested. Text that matches only the other kind still finds it.
absl::StatusOr<std::vector<const EndPort*>> FindEndPorts(const Fabric& fabric,
                                                         PreferredKind preferred,
                                                         std::string_view text,
                                                         std::string_view cluster = {});

// For each row, a printable name that finds that switch. It is the GUID if another switch has the
// same name.
std::vector<std::string> SwitchNames(const Fabric& fabric);

}  // namespace mapperd
