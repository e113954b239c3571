// Takes a map through faults and repairs as the coordinator would, with no daemon and no hold-down.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::test {

// A route-mode map of `fabric`, routed from nothing.
Map RoutedMap(const Fabric& fabric);
// The next map, once `seen` is what is present: repaired, with no route gone home.
Map Repaired(const Map& map, const Fabric& seen);

// Each cable between two different switches, by its lesser end.
std::vector<PortId> SwitchCables(const Fabric& fabric);
const Node& NodeCalled(const Fabric& fabric, std::string_view description);

// The faults that a fabric has at one time.
class Faults {
 public:
  Faults(Fabric whole, std::uint64_t seed);

  // Each returns what a discovery would see afterwards.
  Fabric AddAny();  // Mostly a cable, else a switch or a host.
  Fabric Add(PortId cable);
  Fabric Add(Guid node);
  Fabric RepairAny();

  std::size_t count() const { return cables_.size() + nodes_.size(); }
  std::size_t Below(std::size_t limit) { return random_() % limit; }

 private:
  Fabric Seen() const;

  Fabric whole_;
  std::vector<PortId> all_cables_;
  std::mt19937_64 random_;
  std::vector<PortId> cables_;
  std::vector<Guid> nodes_;
};

}  // namespace mapperd::test
