// Matches the nodes of a fabric with those of its cabling plan, even where GUIDs differ.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// Pairs nodes of the same kind, one to one, by the first of these rules that applies:
//   1. They have the same node GUID, or the same port GUID (`ibnetdiscover -p` gives no other).
//      The exception is an adapter whose planned name and switch port both belong to another
//      adapter now. It is paired with that other adapter.
//   2. They have the same name, and each fabric has that name only once.
//   3. They are in the same place: most of their cables to paired nodes end in the same ports.
//      Adapters must not name different hosts or devices. Switches with different names need at
//      least two such cables.
//   4. Each is the last unpaired adapter of one host, and they do not name different devices.
// A node that `found` only remembers is never paired.
class NodeMatching {
 public:
  NodeMatching(const Fabric& plan, const Fabric& found);

  // The node that is paired with the argument, if any.
  std::optional<Guid> Found(Guid planned) const;
  std::optional<Guid> Planned(Guid found) const;
  // The port with the same number on the paired node, which may not have such a port.
  std::optional<PortId> Found(PortId planned) const;
  std::optional<PortId> Planned(PortId found) const;

 private:
  class Search;

  absl::flat_hash_map<Guid, Guid> found_;
  absl::flat_hash_map<Guid, Guid> planned_;
};

// Whether both adapters name the same host, ignoring letter case and the domain.
bool NameSameHost(const Node& a, const Node& b);
// Whether the nodes share a node GUID or a port GUID.
bool AreSameDevice(const Node& a, const Node& b);

}  // namespace mapperd
