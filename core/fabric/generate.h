// Synthetic fabrics. Equal arguments give equal fabrics, with any standard library.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// Writes a fabric by hand. Switches' GUIDs ascend in the order in which they are added, and so do
// adapters', above them. A mistake, such as two cables in one port, throws std::logic_error.
class FabricBuilder {
 public:
  // Each returns the node's GUID. An adapter's port has that GUID plus its number.
  Guid AddSwitch(std::string description, int ports);
  Guid AddAdapter(std::string description, int ports = 1);
  Guid AddHost(std::string_view name, int ports = 1);  // An adapter described as "NAME HCA-1".

  // Adds an Active cable with an MTU of 4096.
  void Connect(PortId a, PortId b, std::uint8_t lanes = 4, Speed speed = Speed::kHdr);
  // Likewise, between the lowest free ports.
  void Connect(Guid a, Guid b, std::uint8_t lanes = 4, Speed speed = Speed::kHdr);

  // For whatever else a test needs to set, such as a port's LMC.
  Node& node(Guid guid) { return nodes_.at(guid); }

  // End ports that have no LID get theirs in the order of their GUIDs, above any set by hand.
  Fabric Build() const;

 private:
  Node& Add(Guid guid, NodeKind kind, std::string description, int ports);

  std::map<Guid, Node> nodes_;
  std::uint64_t switches_ = 0;
  std::uint64_t adapters_ = 0;
};

// The fabric called SHAPE-HOSTS, or SHAPE-HOSTS-cutN with N% of its switch cables missing:
//   ft2-8, ft2-18, ft2-32, ... ft2-648 ...      FatTree2
//   ft3-16, ft3-54, ft3-128, ... ft3-11664 ...  FatTree3
//   torus-108, torus-256, torus-500 ...         Torus, four hosts on each switch
//   hyperx-672                                  HyperX(12, 8, 7)
//   dragonfly-72, -342, -1056 ...               Dragonfly
// An unknown shape is NotFound; a size that the shape lacks is InvalidArgument.
absl::StatusOr<Fabric> Generate(std::string_view name);

// Hosts are "node0001 HCA-1" and up, and take a switch's lowest ports.
// Full trees of switches with an even number of ports: "leaf001", "spine001" and, on the third
// level, "core001". They hold radix^2 / 2 and radix^3 / 4 hosts.
Fabric FatTree2(int radix);
Fabric FatTree3(int radix);
// The other shapes' switches are "switch001" and up.
Fabric Torus(int side, int hosts_per_switch);  // Three dimensions; `side` is at least 3.
Fabric HyperX(int rows, int columns, int hosts_per_switch);
// 2n^2 + 1 groups of 2n switches, each with n hosts and n links to other groups.
Fabric Dragonfly(int n);

// Removes a random `percent` of the cables between switches, but none whose loss would split the
// fabric. The result has no memory of them.
Fabric CutCables(const Fabric& fabric, int percent, std::uint64_t seed);

// A connected fabric with at least two hosts and what real ones have: parallel and loopback cables,
// mixed rates, free ports, switches without hosts, dual-port adapters and some LMC above 0.
Fabric RandomFabric(std::uint64_t seed, int switches, int max_hosts_per_switch = 4);

}  // namespace mapperd
