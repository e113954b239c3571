// This host's network interfaces, and which of them are worth a place in the map.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/host_report.h"

namespace mapperd {

// An interface as the kernel describes it. The loopback is none, nor is one that is shut.
struct NetDevice {
  int index = 0;
  std::string kind;                 // "bond", "veth" and so on. A network card has none.
  int parent = 0;                   // What a VLAN or the like rests on, or zero.
  int master = 0;                   // The bond or bridge that it is part of, or zero.
  HostReport::Interface interface;  // With only the addresses that are global and lasting.
};

absl::StatusOr<std::vector<NetDevice>> ReadNetDevices();

// Those that have an address, and rest on hardware or are `declared` to be on the fabric. This
// leaves out the bridges and tunnels that come and go with containers. Inside a container nothing
// is hardware, and all count.
std::vector<HostReport::Interface> LastingInterfaces(const std::vector<NetDevice>& devices,
                                                     const std::vector<std::string>& declared = {});

}  // namespace mapperd
