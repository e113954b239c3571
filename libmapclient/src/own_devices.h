// The devices by which this host reaches the fabric now.
#pragma once

#include <string>
#include <vector>

namespace mapclient {

struct OwnDevices {
  std::vector<std::string> verbs;  // "mlx5_0:1", sorted.
  // "ib0", in the order of their networks, so that the first of every host is on the same one.
  std::vector<std::string> interfaces;
  std::vector<std::string> networks;  // "10.1.0.0/16": those of the interfaces that are IPv4.
  std::string why_none;               // Of use only if there are neither verbs nor interfaces.
};

// Over all local subnets. A drained port counts only if its subnet has no other that is Active.
OwnDevices FindOwnDevices(const char* run_dir);

// Those of `networks` on which the kernel says that this host has an address.
std::vector<std::string> OwnAmong(std::vector<std::string> networks);

}  // namespace mapclient
