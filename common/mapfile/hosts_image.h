// Turns a map into the hosts file and the states file of map_layout.h.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::layout {

// Where a hosts file has each end port. It serves for any fabric that the file does.
struct HostsIndex {
  std::vector<EndPort> ends;
  std::vector<std::uint32_t> places;  // For each of the ends.
  std::vector<Guid> reporters;        // For each host, the adapter that has its report, or zero.
  KnownRules paths;
  bool contested_names = false, contested_lids = false;  // They go to whoever is present.

  // Whether the file is also that of `map`, in which `touched` differ from the last that it served
  // only in what is up and present, and in incarnations.
  bool Serves(const Map& map, std::span<const Node* const> touched) const;
};

std::string HostsImage(const Map& map, HostsIndex& index);

// Sets the states of the end ports of `node`, in the order of the hosts file.
void SetStates(const Fabric& fabric, const Node& node, const HostsIndex& index,
               std::vector<std::uint8_t>& states);
std::string StatesImage(const Map& map, const HostsIndex& index,
                        const std::vector<std::uint8_t>& states);

}  // namespace mapperd::layout
