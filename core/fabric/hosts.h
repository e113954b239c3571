// Hosts and their names. A fabric knows only adapters: this decides which of them form a host.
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
  std::string name;  // Printable. No two hosts of a fabric have the same, in any letter case.
  NameSource source = NameSource::kGuid;
  std::vector<const EndPort*> ports;  // Into the fabric, by device and port number. Never empty.
  std::vector<std::string> devices;   // For each port: "mlx5_0", "HCA-1", or empty if unknown.
};

// The hosts, remembered ones too, in the natural order of their names. Aggregation nodes are none.
//
// Adapters that share a report form one host. Others that claim one name do if the name map says
// so, or if each has a device name of its own and at most one agent is among them. Otherwise the
// name proves nothing, and each is a host that is called by its GUID. A name that several agents
// give counts for none of them, unless just one of their hosts is present.
std::vector<Host> HostsOf(const Fabric& fabric);
// Also says whether any name is contested. If none is, it makes no difference who is present.
std::vector<Host> HostsOf(const Fabric& fabric, bool& contested);

// What one adapter says of itself, whatever the others say.
struct NameClaim {
  std::string host;
  std::string device;
  NameSource source = NameSource::kGuid;
};
NameClaim ClaimOf(const Node& adapter);
// The device that has one port of an adapter, by its agent's word if there is one.
std::string DeviceOf(const Node& adapter, Guid port);

// False for a factory string, "localhost", a distribution's default name, and anything else whose
// first word cannot be a host's name.
bool NamesAHost(std::string_view description);

// Orders runs of digits by their value: "node9" comes before "node10".
bool NaturalLess(std::string_view a, std::string_view b);

}  // namespace mapperd
