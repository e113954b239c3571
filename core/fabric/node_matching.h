// Which node of a fabric stands for which node of its plan.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

// Pairs nodes of one kind, one to one, by the first of these that applies:
//   1. their GUID, or that of a port, since `ibnetdiscover -p` gives no other, unless another
//      adapter has taken both the name and the switch port;
//   2. a name that each fabric has just once;
//   3. their place: most of their cables to paired nodes end in the same ports. Adapters must not
//      name different hosts or devices, and switches with different names need two such cables;
//   4. being the last adapter of one host on each side, unless they name different devices.
// A node that `found` only remembers has no counterpart.
class Counterparts {
 public:
  Counterparts(const Fabric& plan, const Fabric& found);

  std::optional<Guid> Found(Guid planned) const;
  std::optional<Guid> Planned(Guid found) const;
  // The port of the same number on the counterpart, which may lack it.
  std::optional<PortId> Found(PortId planned) const;
  std::optional<PortId> Planned(PortId found) const;

 private:
  class Search;

  absl::flat_hash_map<Guid, Guid> found_;
  absl::flat_hash_map<Guid, Guid> planned_;
};

// Whether both adapters name one host, in any letter case and with or without its domain.
bool NameOneHost(const Node& a, const Node& b);
// Whether they share the GUID of the node or of a port.
bool AreOneDevice(const Node& a, const Node& b);

}  // namespace mapperd
