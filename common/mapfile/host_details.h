// The sections of the hosts file that runtimes choose by: places, rails, addresses, further names
// and P_Keys.
#pragma once

#include <span>
#include <vector>

#include "common/mapfile/image_builder.h"
#include "core/fabric/hosts.h"
#include "core/fabric/map.h"

namespace mapperd::layout {

struct HostDetails {
  // Puts its texts into `builder`.
  HostDetails(const Map& map, std::span<const mapperd::Host> hosts, ImageBuilder& builder);

  Subnet subnet;
  std::vector<Place> places;
  std::vector<PortDetail> ports;
  std::vector<Address> addresses;
  std::vector<std::uint32_t> sole_addresses;  // The indexes of those that one host alone has.
  std::vector<Alias> aliases;
  std::vector<std::uint64_t> alias_hashes;
  std::vector<KeyTable> key_tables;
  std::vector<Key> keys;
};

// The first of the host's adapters that has its agent's report, or null.
const Node* ReporterOf(const Fabric& fabric, const mapperd::Host& host);

}  // namespace mapperd::layout
