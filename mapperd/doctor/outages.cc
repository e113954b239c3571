// Switches, hosts and cables that are down, and links that are up but carry nothing. What an admin
// has drained is being worked on, and is no news.
#include <algorithm>

#include "fmt/core.h"
#include "mapperd/doctor/chart.h"
#include "mapperd/fabric/counting.h"

namespace mapperd::doctor {
namespace {

// Down, and not because a switch is.
bool IsDownItself(const Chart& chart, PortId end) {
  const auto is_absent_switch = [&](Guid guid) {
    const Node& node = *chart.fabric.Find(guid);
    return node.IsSwitch() && node.absent_since;
  };
  return !chart.fabric.Find(end)->LinkIsUp() && !is_absent_switch(end.node) &&
         !is_absent_switch(chart.Peer(end).node) && !IsDrained(chart.map, end);
}

std::string Since(std::optional<Time> time) { return time ? " since " + Utc(*time) : ""; }

// Only route mode has drains.
std::string IfOnPurpose(const Chart& chart, std::string_view what) {
  return chart.map.mode == Mode::kRoute
             ? fmt::format("If it was taken out on purpose, `mapctl drain {}` says so.", what)
             : "If it was taken out for good, the daemon forgets it after `forget_after`.";
}

void AddLinkDown(Chart& chart, PortId end) {
  chart.Add({kWarning,
             "link-down",
             chart.CableName(end) + " is down" + Since(chart.fabric.Find(end)->down_since),
             "Reseat or replace the cable. " + IfOnPurpose(chart, "link"),
             {end}});
}

void CheckSwitches(Chart& chart) {
  absl::flat_hash_map<Row, int> hosts;
  for (const EndPort& end : chart.fabric.end_ports()) {
    if (end.row && end.role == EndPort::Role::kHost) ++hosts[*end.row];
  }
  for (Row row = 0; row < chart.fabric.switches().size(); ++row) {
    const Node& node = chart.fabric.SwitchAt(row);
    if (!node.absent_since || chart.map.policy.drained_nodes.contains(node.guid)) continue;
    std::string summary = chart.Name(node.guid) + " is out of reach" + Since(node.absent_since);
    if (hosts[row] > 0) summary += ", with " + Counted(hosts[row], "host port");
    chart.Add({.severity = hosts[row] > 0 ? kCritical : kWarning,
               .kind = "switch-down",
               .summary = std::move(summary),
               .next_step = "Check its power and its cables. " + IfOnPurpose(chart, "switch"),
               .nodes = {node.guid}});
  }
}

bool HasLiveDaemon(const Chart& chart, const Host& host) {
  return chart.evidence.daemons.ok() &&
         std::ranges::any_of(*chart.evidence.daemons, [&](const Evidence::Daemon& daemon) {
           return daemon.is_live && daemon.host == host.name;
         });
}

// A host that shows no other sign of life may only be switched off.
void CheckHostLinks(Chart& chart, const Host& host) {
  std::vector<PortId> down;
  for (const EndPort* end : host.ports) {
    if (IsDownItself(chart, end->id)) down.push_back(end->id);
  }
  if (down.empty()) return;
  if (std::ranges::any_of(host.ports, &EndPort::present) || HasLiveDaemon(chart, host)) {
    for (const PortId end : down) AddLinkDown(chart, end);
    return;
  }
  chart.Add({kAdvice, "host-down",
             fmt::format("{} is off or unplugged{}: {}", host.name,
                         Since(chart.fabric.Find(down[0])->down_since), chart.CableName(down[0])),
             "If the host is running, check its driver and its cable.", down});
}

// A dump has no port states, but a port that no subnet manager has set up has no LID.
void CheckActive(Chart& chart, PortId end) {
  const Port& port = *chart.fabric.Find(end);
  const PortState state = std::min(port.state, chart.fabric.Find(*port.peer)->state);
  const EndPort* adapter = chart.AdapterAt(end);
  if (state == PortState::kActive && (!adapter || IsUnicast(adapter->lid))) return;
  chart.Add({kWarning,
             "inactive-link",
             fmt::format("{} is up, but {}, so it carries no traffic", chart.CableName(end),
                         state == PortState::kActive ? "the adapter has no LID"
                                                     : fmt::format("in {}", ToString(state))),
             "A new link waits for the subnet manager's next sweep. If this lasts, look for the "
             "port in its log.",
             {end}});
}

}  // namespace

void CheckOutages(Chart& chart) {
  CheckSwitches(chart);
  for (const PortId end : chart.cables()) {
    if (chart.fabric.Find(end)->LinkIsUp()) {
      if (!IsDrained(chart.map, end)) CheckActive(chart, end);
    } else if (chart.fabric.RowOf(end.node) && IsDownItself(chart, end)) {
      AddLinkDown(chart, end);
    }
  }
  for (const Host& host : chart.hosts()) CheckHostLinks(chart, host);
}

}  // namespace mapperd::doctor
