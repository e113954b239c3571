// Finds the devices through which this host can currently reach the fabric.
#pragma once

#include <string>
#include <vector>

namespace mapclient {

struct OwnDevices {
  std::vector<std::string> verbs;  // Such as "mlx5_0:1". Sorted.
  // Such as "ib0". Sorted by network, so that every host's first interface is on the same network.
  std::vector<std::string> interfaces;
  std::vector<std::string> networks;  // The interfaces' IPv4 networks, such as "10.1.0.0/16".
  std::string why_none;               // The reason, if `verbs` and `interfaces` are both empty.
};

// Covers all the local subnets, and only the ports that pass IsUsablePort().
OwnDevices FindOwnDevices(const char* run_dir);

// Returns the entries of `networks` in which this host has an address, according to the kernel.
std::vector<std::string> NetworksWithOwnAddress(std::vector<std::string> networks);

}  // namespace mapclient
