// Hosts and their names. A fabric knows only adapters, and this file decides which adapters form a
// host.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/fabric.h"
#include "core/util/printable.h"

namespace mapperd {

enum class NameSource : std::uint8_t { kNameMap, kAgent, kDescription, kGuid };  // Best first.
std::string_view ToString(NameSource source);  // "name-map", "agent", "description" or "guid".

struct Host {
  std::string name;  // Printable. Unique within a fabric, ignoring letter case.
  NameSource source = NameSource::kGuid;
  // Point into the fabric. Sorted by device and port. Never empty.
  std::vector<const EndPort*> ports;
  std::vector<std::string> devices;  // For each port: "mlx5_0", "HCA-1", or empty if unknown.
};

// The hosts, including remembered ones, in the natural order of their names. Aggregation nodes are
// not hosts.
//
// Adapters that share an agent's report form one host. Other adapters that claim the same name form
// one host in two cases: the node-name map says so, or each has a different device name and at most
// one agent is among them. Otherwise the name proves nothing, and each adapter is a host named by
// its GUID. A name that several agents report is ignored for all of them, unless only one of their
// hosts is present.
std::vector<Host> HostsOf(const Fabric& fabric);
// Also sets `contested` to whether several hosts claim one name. If none do, the result does not
// depend on which hosts are present.
std::vector<Host> HostsOf(const Fabric& fabric, bool& contested);

// The host and device name that one adapter claims, regardless of the other adapters.
struct NameClaim {
  std::string host;
  std::string device;
  NameSource source = NameSource::kGuid;
};
NameClaim ClaimOf(const Node& adapter);
// The device name for one port of an adapter. The agent's report takes precedence.
std::string DeviceOf(const Node& adapter, Guid port);

// Whether a NodeDescription starts with a host name. False for a factory string, "localhost", a
// distribution's default name, and anything else whose first word cannot be a host name.
bool NamesAHost(std::string_view description);

// Orders runs of digits by their value: "node9" comes before "node10".
bool NaturalLess(std::string_view a, std::string_view b);

}  // namespace mapperd
