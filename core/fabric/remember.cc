#include "core/fabric/remember.h"

#include <algorithm>

#include "core/fabric/hosts.h"

namespace mapperd {
namespace {

class FabricMerger {
 public:
  FabricMerger(const Fabric& known, const Fabric& seen, Time now,
               std::chrono::milliseconds forget_after)
      : known_(known), seen_(seen), now_(now), forget_after_(forget_after) {
    for (const EndPort& end : seen.end_ports()) {
      if (IsUnicast(end.lid)) std::fill_n(lids_in_use_.begin() + Raw(end.lid), 1 << end.lmc, true);
    }
  }

  // Merges a present `node` with `old`, which is what was known of it.
  Node MergePresent(Node node, const Node& old) const {
    if (node.kind != old.kind) return node;
    if (!node.reported.host) node.reported = old.reported;
    bool in_place = false;
    for (std::size_t number = 0; number < std::min(node.ports.size(), old.ports.size()); ++number) {
      Port& port = node.ports[number];
      const Port& was = old.ports[number];
      if (!port.peer && KeepsCable(was)) {
        port = Down(was);
      } else if (port.guid != Guid{} && port.guid == was.guid && !IsUnicast(port.lid)) {
        port.lid = UnlessTaken(was);
        port.lmc = was.lmc;
        in_place = true;
      }
      in_place |= port.peer && port.peer == was.peer;
    }
    if (!node.IsSwitch() && in_place && node.description != old.description &&
        !NamesAHost(node.description) && NamesAHost(old.description)) {
      node.description = old.description;
    }
    return node;
  }

  // Marks a known node as absent. Returns nothing if the node is to be forgotten.
  std::optional<Node> MarkAbsent(Node node) const {
    bool cabled = false;
    for (Port& port : std::span(node.ports).subspan(1)) {
      port = KeepsCable(port) ? Down(port) : Port{};
      cabled |= port.peer && port.peer->node != node.guid;
    }
    if (!cabled) return std::nullopt;
    node.ports[0].state = PortState::kDown;
    node.ports[0].lid = UnlessTaken(node.ports[0]);
    node.absent_since = node.absent_since.value_or(now_);
    return node;
  }

 private:
  // Whether the cable of a known port stays, given that the port itself is free now. Both ends of a
  // cable get the same answer.
  bool KeepsCable(const Port& port) const {
    if (!port.peer || now_ - port.down_since.value_or(now_) >= forget_after_) return false;
    const Node* peer = seen_.Find(port.peer->node);
    if (!peer) return true;
    const Port* far = seen_.Find(*port.peer);
    return far && !far->peer && peer->kind == known_.Find(peer->guid)->kind;
  }

  Port Down(Port port) const {
    port.state = PortState::kDown;
    port.down_since = port.down_since.value_or(now_);
    port.lid = UnlessTaken(port);
    return port;
  }

  Lid UnlessTaken(const Port& port) const {
    if (!IsUnicast(port.lid)) return {};
    const auto first = lids_in_use_.begin() + Raw(port.lid);
    return std::count(first, first + (1 << port.lmc), true) > 0 ? Lid{} : port.lid;
  }

  const Fabric& known_;
  const Fabric& seen_;
  Time now_;
  std::chrono::milliseconds forget_after_;
  // Indexed by LID, with room for any LMC.
  std::vector<bool> lids_in_use_ = std::vector<bool>(1 << 16);
};

}  // namespace

Fabric Remember(const Fabric& known, const Fabric& seen, Time now,
                std::chrono::milliseconds forget_after) {
  const FabricMerger merger(known, seen, now, forget_after);
  std::vector<Node> nodes;
  nodes.reserve(std::max(known.nodes().size(), seen.nodes().size()));
  auto next = seen.nodes().begin();
  for (const Node& old : known.nodes()) {
    while (next != seen.nodes().end() && next->guid < old.guid) nodes.push_back(*next++);
    if (next != seen.nodes().end() && next->guid == old.guid) {
      nodes.push_back(merger.MergePresent(*next++, old));
    } else if (std::optional<Node> absent = merger.MarkAbsent(old)) {
      nodes.push_back(*std::move(absent));
    }
  }
  nodes.insert(nodes.end(), next, seen.nodes().end());
  return Fabric(std::move(nodes), {seen.managers().begin(), seen.managers().end()});
}

}  // namespace mapperd
