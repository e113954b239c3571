// Reads this host's network interfaces, and chooses those that belong in the map.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/host_report.h"

namespace mapperd {

// An interface as the kernel describes it.
struct NetDevice {
  int index = 0;
  std::string kind;                 // "bond", "veth" and so on. Empty for a network card.
  int parent = 0;                   // The index of the device under a VLAN, or zero.
  int master = 0;                   // The index of its bond or bridge, or zero.
  HostReport::Interface interface;  // Has only the global, permanent addresses.
};

// Leaves out the loopback, and interfaces that are administratively down.
absl::StatusOr<std::vector<NetDevice>> ReadNetDevices();

// Returns the interfaces that have an address, and that are backed by hardware or `declared` to be
// on the fabric. This leaves out the bridges and tunnels that come and go with containers. Inside a
// container no interface is backed by hardware, so every interface with an address counts.
std::vector<HostReport::Interface> StableInterfaces(const std::vector<NetDevice>& devices,
                                                    const std::vector<std::string>& declared = {});

}  // namespace mapperd
