// Turns a map into the hosts file of map_layout.h.
#pragma once

#include <string>
#include <vector>

#include "mapperd/edition/map_layout.h"
#include "mapperd/fabric/map.h"

namespace mapperd::layout {

// All that the hosts file depends on. It is cheap to make and to compare, unlike the file.
// Its indexes are into Fabric::end_ports().
struct HostsSource {
  // Also gives each end port's state, which is the overlay's to hold. The routes must be aligned.
  HostsSource(const Map& map, std::vector<std::uint8_t>& states);
  friend bool operator==(const HostsSource& a, const HostsSource& b);

  std::vector<Port> ports;  // With no host or device yet.
  std::vector<std::uint32_t> by_lid;
  std::string names;  // Whatever HostsOf() and DisplayName() read.
};

struct HostsImage {
  std::string bytes;
  std::vector<std::uint32_t> ends;  // For each of the file's ports, its index in the source.
};
HostsImage MakeHostsImage(const Fabric& fabric, const HostsSource& source);

}  // namespace mapperd::layout
