#include "mapperd/discovery/fabric_editor.h"

#include <algorithm>

#include "core/util/check.h"

namespace mapperd {
namespace {

bool HasLink(const Node& node) { return std::ranges::any_of(node.ports, &Port::LinkIsUp); }

void DropRememberedCables(Node& node) {
  for (Port& port : node.ports) {
    if (port.peer && !port.LinkIsUp()) port = {};
  }
}

}  // namespace

FabricEditor::FabricEditor(const Fabric& base, PortId origin) : base_(base), origin_(origin) {
  for (const SubnetManager& manager : base.managers()) managers_[manager.port] = manager;
}

const Node* FabricEditor::Find(Guid node) const {
  if (const auto found = edited_.find(node); found != edited_.end()) return &found->second;
  const Node* original = base_.Find(node);
  return original != nullptr && !original->absent_since ? original : nullptr;
}

std::optional<PortId> FabricEditor::Peer(PortId port) const {
  const Node* node = Find(port.node);
  if (node == nullptr || Raw(port.port) >= node->ports.size()) return std::nullopt;
  return node->port(port.port).LinkIsUp() ? node->port(port.port).peer : std::nullopt;
}

Node& FabricEditor::Edit(Guid node) {
  const auto [entry, is_new] = edited_.try_emplace(node);
  if (is_new) {
    const Node* original = base_.Find(node);
    MAPPERD_CHECK(original != nullptr);
    entry->second = *original;
    DropRememberedCables(entry->second);
  }
  return entry->second;
}

void FabricEditor::Link(PortId a, PortId b) {
  Edit(a) = {.state = PortState::kInit, .peer = b};
  Edit(b) = {.state = PortState::kInit, .peer = a};
}

void FabricEditor::Cut(PortId port) {
  const std::optional<PortId> peer = Peer(port);
  if (!peer) return;
  for (const PortId end : {port, *peer}) {
    Edit(end) = {};
    lost_cables_.insert(end.node);
  }
}

std::vector<SubnetManager> FabricEditor::PresentManagers() const {
  const auto holds = [](const Node* node, Guid port) {
    return node != nullptr && HasLink(*node) &&
           std::ranges::find(node->ports, port, &Port::guid) != node->ports.end();
  };
  std::vector<SubnetManager> present;
  for (const auto& [port, manager] : managers_) {
    const EndPort* end = base_.FindEndPort(port);
    bool found = end != nullptr && holds(Find(end->id.node), port);
    for (auto node = edited_.begin(); !found && node != edited_.end(); ++node) {
      found = holds(&node->second, port);
    }
    if (found) present.push_back(manager);
  }
  return present;
}

bool FabricEditor::Differs(Guid node) const {
  const Node* before = base_.Find(node);
  const Node* now = Find(node);
  if (before == nullptr || now == nullptr) return now != nullptr;
  if (now != before) {
    Node seen = *before;
    DropRememberedCables(seen);
    if (*now != seen) return true;
  }
  return std::ranges::any_of(now->ports, [&](const Port& port) {
    const auto was = std::ranges::find(base_.managers(), port.guid, &SubnetManager::port);
    const auto is = managers_.find(port.guid);
    if (was == base_.managers().end()) return is != managers_.end();
    return is == managers_.end() || is->second != *was;
  });
}

bool FabricEditor::DiffersAt(Guid switch_guid) const {
  const Node* node = Find(switch_guid);
  if (node == nullptr) return false;
  return Differs(switch_guid) || std::ranges::any_of(node->ports, [&](const Port& port) {
           return port.LinkIsUp() && !base_.RowOf(port.peer->node) && Differs(port.peer->node);
         });
}

Fabric FabricEditor::Finish() && {
  std::vector<SubnetManager> managers = PresentManagers();
  std::vector<std::pair<Guid, Node*>> edits;
  edits.reserve(edited_.size());
  for (auto& [guid, node] : edited_) edits.emplace_back(guid, &node);
  std::ranges::sort(edits);

  // Merging keeps the nodes in GUID order, so the Fabric need not sort them.
  std::vector<Node> nodes;
  nodes.reserve(base_.nodes().size() + edits.size());
  const auto add = [&](Node node) {
    DropRememberedCables(node);
    if (node.guid == origin_.node || HasLink(node)) nodes.push_back(std::move(node));
  };
  auto edit = edits.begin();
  for (const Node& original : base_.nodes()) {
    for (; edit != edits.end() && edit->first < original.guid; ++edit)
      add(std::move(*edit->second));
    if (edit == edits.end() || edit->first != original.guid) add(original);
  }
  for (; edit != edits.end(); ++edit) add(std::move(*edit->second));
  return Fabric(std::move(nodes), std::move(managers));
}

}  // namespace mapperd
