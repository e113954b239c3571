// The M_Keys of a subnet whose ports each have their own, as OpenSM records them. Pure.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/paths.h"

namespace mapperd {

// The key must be in the first SMP to a port, before that port has said who it is. So the port is
// found by following the SMP's route through the cables that the subnet manager has recorded.
class MKeys {
 public:
  // Takes the text of OpenSM's guid2mkey file, whose lines are "PORT_GUID KEY". Like
  // SetNeighbors(), it skips lines of any other form.
  void SetKeys(std::string_view guid2mkey);
  // Takes the text of OpenSM's neighbors file, whose lines are "PORT_GUID:NUMBER PORT_GUID:NUMBER".
  void SetNeighbors(std::string_view neighbors);

  bool empty() const { return keys_.empty(); }  // A key of zero protects nothing, and is left out.
  // The key of the port at the end of `route`, which starts at the port with the GUID `origin`.
  std::optional<std::uint64_t> For(Guid origin, const DirectedRoute& route) const;

 private:
  absl::flat_hash_map<Guid, std::uint64_t> keys_;
  absl::flat_hash_map<PortId, Guid> neighbors_;  // Both GUIDs are port GUIDs.
};

}  // namespace mapperd
