#include "core/fabric/fabric.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/match.h"
#include "core/fabric/host_report.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// A switch's SHARP aggregation node is attached to an extra, last port. The description alone is
// not enough, because any host can set any description.
bool IsAggregationNode(const Node& node, const Node& host_switch, PortNum switch_port) {
  return Raw(switch_port) + 1U == host_switch.ports.size() &&
         absl::StrContains(node.description, "Aggregation Node");
}

}  // namespace

std::string ToString(Guid guid) { return fmt::format("{:#018x}", Raw(guid)); }

std::string_view ToString(PortState state) {
  constexpr std::array kNames = {"Down", "Init", "Armed", "Active"};
  return kNames[Raw(state)];
}

std::string_view ToString(Speed speed) {
  constexpr std::array kNames = {"unknown", "SDR", "DDR", "QDR", "FDR10",
                                 "FDR",     "EDR", "HDR", "NDR"};
  return kNames[Raw(speed)];
}

std::uint32_t MegabitsPerSecond(const Port& port) {
  constexpr std::array<std::uint32_t, 9> kPerLane = {0,     2000,  4000,  8000,  10000,
                                                     13636, 25000, 50000, 100000};
  return port.lanes * kPerLane[Raw(port.speed)];
}

bool AgentReport::Same(const HostReport& a, const HostReport& b) { return a == b; }

std::string DisplayName(const Node& node) {
  const std::string& name = node.mapped_name.empty() ? node.description : node.mapped_name;
  return name.empty() ? ToString(node.guid) : Printable(name);
}

std::string DisplayName(const Fabric& fabric, Guid node) {
  const Node* found = fabric.Find(node);
  return found ? DisplayName(*found) : ToString(node);
}

std::string DisplayName(const Fabric& fabric, PortId port) {
  return fmt::format("{} port {}", DisplayName(fabric, port.node), Raw(port.port));
}

Fabric::Fabric(std::vector<Node> nodes, std::vector<SubnetManager> managers)
    : nodes_(std::move(nodes)), managers_(std::move(managers)) {
  if (!std::ranges::is_sorted(nodes_, {}, &Node::guid)) std::ranges::sort(nodes_, {}, &Node::guid);
  std::ranges::sort(managers_, {}, &SubnetManager::port);
  node_index_.reserve(nodes_.size());
  for (std::uint32_t index = 0; index < nodes_.size(); ++index) {
    const Node& node = nodes_[index];
    node_index_.emplace(node.guid, index);
    if (!node.IsSwitch()) continue;
    rows_.emplace(node.guid, switches_.size());
    switches_.push_back(node.guid);
    switch_nodes_.push_back(index);
  }
  IndexEndPorts();
}

void Fabric::IndexEndPorts() {
  end_ports_.reserve(nodes_.size());
  for (const Node& node : nodes_) {
    for (std::size_t number = 0; number < (node.IsSwitch() ? 1 : node.ports.size()); ++number) {
      const Port& port = node.ports[number];
      if (port.guid == Guid{} || !(node.IsSwitch() || port.peer)) continue;
      EndPort end{.guid = port.guid,
                  .id = {node.guid, static_cast<PortNum>(number)},
                  .lid = port.lid,
                  .lmc = port.lmc};
      if (node.IsSwitch()) {
        end.role = EndPort::Role::kSwitch;
        end.present = !node.absent_since;
        end.row = RowOf(node.guid);
      } else {
        end.present = port.LinkIsUp();
        end.row = RowOf(port.peer->node);
        end.switch_port = port.peer->port;
        if (end.row && IsAggregationNode(node, SwitchAt(*end.row), end.switch_port)) {
          end.role = EndPort::Role::kAggregation;
        }
      }
      end_ports_.push_back(end);
    }
  }
  const auto present_first = [](const EndPort& end) {
    return std::tuple(end.guid, !end.present, end.id);
  };
  if (!std::ranges::is_sorted(end_ports_, {}, present_first)) {
    std::ranges::sort(end_ports_, {}, present_first);
  }
  end_ports_.erase(std::ranges::unique(end_ports_, {}, &EndPort::guid).begin(), end_ports_.end());
}

const Node* Fabric::Find(Guid node) const {
  const auto found = node_index_.find(node);
  return found == node_index_.end() ? nullptr : &nodes_[found->second];
}

const Port* Fabric::Find(PortId port) const {
  const Node* node = Find(port.node);
  return node && Raw(port.port) < node->ports.size() ? &node->port(port.port) : nullptr;
}

const EndPort* Fabric::FindEndPort(Guid port) const {
  const auto found = std::ranges::lower_bound(end_ports_, port, {}, &EndPort::guid);
  return found != end_ports_.end() && found->guid == port ? &*found : nullptr;
}

const SubnetManager* Fabric::FindMaster() const {
  const auto found =
      std::ranges::find(managers_, SubnetManager::State::kMaster, &SubnetManager::state);
  return found == managers_.end() ? nullptr : &*found;
}

std::optional<Row> Fabric::RowOf(Guid node) const {
  const auto found = rows_.find(node);
  return found == rows_.end() ? std::nullopt : std::optional(found->second);
}

PortState LinkStateAt(const Fabric& fabric, const Port& port) {
  return port.peer ? std::min(port.state, fabric.Find(*port.peer)->state) : PortState::kDown;
}

std::vector<Guid> AdaptiveSwitches(const Fabric& fabric) {
  std::vector<Guid> switches;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    if (node.adaptive && !node.absent_since) switches.push_back(node.guid);
  }
  return switches;
}

FabricCounts Count(const Fabric& fabric) {
  FabricCounts counts;
  for (const Node& node : fabric.nodes()) {
    if (node.absent_since) continue;
    counts.switches += node.IsSwitch();
    counts.adapters += node.kind == NodeKind::kAdapter;
    counts.links += static_cast<int>(std::ranges::count_if(node.ports, &Port::LinkIsUp));
  }
  counts.links /= 2;
  return counts;
}

}  // namespace mapperd
