// The sections of the hosts file from which MPI and other runtimes choose devices and peers:
// places, rails, IP addresses, aliases and P_Keys.
#pragma once

#include <span>
#include <vector>

#include "common/mapfile/image_builder.h"
#include "core/fabric/hosts.h"
#include "core/fabric/map.h"

namespace mapperd::layout {

struct HostDetails {
  // Adds the strings that the records refer to to `builder`.
  HostDetails(const Map& map, std::span<const mapperd::Host> hosts, ImageBuilder& builder);

  Subnet subnet;
  std::vector<Place> places;
  std::vector<PortDetail> ports;
  std::vector<Address> addresses;
  std::vector<std::uint32_t> unique_addresses;  // Indexes of the addresses that only one host has.
  std::vector<Alias> aliases;
  std::vector<std::uint64_t> alias_hashes;
  std::vector<KeyTable> key_tables;
  std::vector<Key> keys;
};

// Returns the first of the host's adapters that carries its agent's report, or null.
const Node* ReporterOf(const Fabric& fabric, const mapperd::Host& host);

}  // namespace mapperd::layout
