// A mutable view of an immutable Fabric, in which discovery records what it reads. A node is copied
// when it is first edited, and the rest only by Finish().
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "core/fabric/fabric.h"

namespace mapperd {

class FabricEditor {
 public:
  // `base` must outlive the editor. Its absent nodes and its down cables are treated as missing.
  // `origin` is the local port, from which every route starts.
  FabricEditor(const Fabric& base, PortId origin);

  const Fabric& base() const { return base_; }
  PortId origin() const { return origin_; }
  const Node* Find(Guid node) const;
  std::optional<PortId> Peer(PortId port) const;  // Empty if the port is down or does not exist.

  // The node must exist. The reference is valid for the editor's lifetime. A pointer that Find()
  // returned earlier for this node still points at the unedited copy.
  Node& Edit(Guid node);
  Port& Edit(PortId port) { return Edit(port.node).port(port.port); }
  void Put(const Node& node) { edited_[node.guid] = node; }  // Adds or replaces a node.

  // Cables two free ports together. Both start in the Init state.
  void Link(PortId a, PortId b);
  // Resets both ends of the port's cable, if it has one.
  void Cut(PortId port);
  // Returns the nodes that have lost a cable since the last call.
  std::set<Guid> TakeNodesThatLostCables() { return std::exchange(lost_cables_, {}); }

  // The SMs, by port GUID. PresentManagers() and Finish() omit an SM whose port has gone.
  std::map<Guid, SubnetManager>& managers() { return managers_; }
  std::vector<SubnetManager> PresentManagers() const;

  // Whether the switch, an adapter on it, or an SM on either differs from the base.
  bool DiffersAt(Guid switch_guid) const;

  // Returns the edited fabric. Nodes with no link are left out, except the local node.
  Fabric Finish() &&;

 private:
  bool Differs(Guid node) const;

  const Fabric& base_;
  PortId origin_;
  absl::node_hash_map<Guid, Node> edited_;
  std::map<Guid, SubnetManager> managers_;
  std::set<Guid> lost_cables_;
};

}  // namespace mapperd
