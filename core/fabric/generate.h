// Synthetic fabrics. Equal arguments give equal fabrics, with any standard library.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// Builds a fabric node by node. Switch GUIDs ascend in the order in which the switches are added.
// So do adapter GUIDs, which are above all switch GUIDs. A mistake, such as two cables in one port,
// throws std::logic_error.
class FabricBuilder {
 public:
  // Each returns the node's GUID. An adapter's port GUID is the node GUID plus the port number.
  Guid AddSwitch(std::string description, int ports);
  Guid AddAdapter(std::string description, int ports = 1);
  Guid AddHost(std::string_view name, int ports = 1);  // An adapter described as "NAME HCA-1".

  // Adds an Active cable with an MTU of 4096.
  void Connect(PortId a, PortId b, std::uint8_t lanes = 4, Speed speed = Speed::kHdr);
  // Adds such a cable between the lowest free ports of two nodes.
  void Connect(Guid a, Guid b, std::uint8_t lanes = 4, Speed speed = Speed::kHdr);

  // For whatever else a test needs to set, such as a port's LMC.
  Node& node(Guid guid) { return nodes_.at(guid); }

  // Assigns LIDs to the end ports that have none, in GUID order and above any LID that was set.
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

// In all the shapes below, hosts are "node0001 HCA-1" and up, and take a switch's lowest ports.
//
// Full fat trees of two and three levels, with radix^2 / 2 and radix^3 / 4 hosts. `radix` must be
// even. The switches are "leaf001", "spine001" and "core001", and up.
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

// A connected fabric with at least two hosts, and with the irregularities of real fabrics: parallel
// and loopback cables, mixed rates, free ports, switches without hosts, dual-port adapters and some
// LMCs above 0.
Fabric RandomFabric(std::uint64_t seed, int switches, int max_hosts_per_switch = 4);

}  // namespace mapperd
