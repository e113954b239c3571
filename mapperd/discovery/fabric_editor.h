// A fabric that is being corrected. Only the nodes that are edited are copied, until the end.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

class Draft {
 public:
  // `base` must outlive the draft. What it only remembers is left out.
  explicit Draft(const Fabric& base);

  const Fabric& base() const { return base_; }
  const Node* Find(Guid node) const;
  std::optional<PortId> Peer(PortId port) const;  // Of any port, even one that does not exist.

  // The node must exist. A reference lasts as long as the draft, but one from Find goes stale here.
  Node& Edit(Guid node);
  Port& Edit(PortId port) { return Edit(port.node).port(port.port); }
  void Put(Node node);

  // Both ports must be free. They are in Init until they are edited.
  void Link(PortId a, PortId b);
  // Blanks both ends of the port's cable, if it has one.
  void Cut(PortId port);
  // The nodes that have lost a cable since the last call.
  std::vector<Guid> TakeBereft() { return std::exchange(bereft_, {}); }

  // By port GUID. One whose port has gone is left out of the result.
  std::map<Guid, SubnetManager>& managers() { return managers_; }
  std::vector<SubnetManager> PresentManagers() const;

  // True if the switch, an adapter on it, or a manager on either is not as in the base.
  bool DiffersAt(Guid switch_guid) const;

  // Leaves out the nodes that have no link, except `origin`.
  Fabric Finish(Guid origin) &&;

 private:
  bool Differs(Guid node) const;

  const Fabric& base_;
  absl::node_hash_map<Guid, Node> edited_;
  std::map<Guid, SubnetManager> managers_;
  std::vector<Guid> bereft_;
};

}  // namespace mapperd
