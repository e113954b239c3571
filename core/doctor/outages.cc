// Finds switches, hosts and cables that are down, and links that are up but carry no traffic.
// Drained links and switches are under maintenance, and are not reported.

#include "core/doctor/checks.h"
#include "core/util/counting.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

// True if the link is down, is not drained, and does not end at a switch that is itself down.
bool IsDownItself(const DoctorContext& context, PortId end) {
  const auto is_absent_switch = [&](Guid guid) {
    const Node& node = *context.fabric.Find(guid);
    return node.IsSwitch() && node.absent_since;
  };
  return !context.fabric.Find(end)->LinkIsUp() && !is_absent_switch(end.node) &&
         !is_absent_switch(context.Peer(end).node) && !IsDrained(context.map, end);
}

std::string Since(std::optional<Time> time) { return time ? " since " + Utc(*time) : ""; }

// Only route mode has drains.
std::string IfOnPurpose(const DoctorContext& context, std::string_view what) {
  return context.map.mode == Mode::kRoute
             ? fmt::format("If you removed it on purpose, `mapctl drain {}` ends this finding.",
                           what)
             : "If it was taken out for good, the daemon forgets it after `forget_after`.";
}

void AddLinkDown(DoctorContext& context, PortId end) {
  context.Add({kWarning,
               "link-down",
               context.CableName(end) + " is down" + Since(context.fabric.Find(end)->down_since),
               "Reseat or replace the cable. " + IfOnPurpose(context, "link"),
               {end}});
}

void CheckSwitches(DoctorContext& context) {
  for (Row row = 0; row < context.fabric.switches().size(); ++row) {
    const Node& node = context.fabric.SwitchAt(row);
    if (!node.absent_since || context.map.policy.drained_nodes.contains(node.guid)) continue;
    const std::uint32_t hosts = context.graph.Hosts(row);
    std::string summary = context.Name(node.guid) + " is out of reach" + Since(node.absent_since);
    if (hosts > 0) summary += ", with " + Pluralize(hosts, "host port");
    context.Add({.severity = hosts > 0 ? kCritical : kWarning,
                 .kind = "switch-down",
                 .summary = std::move(summary),
                 .next_step = "Check its power and its cables. " + IfOnPurpose(context, "switch"),
                 .nodes = {node.guid}});
  }
}

bool HasLiveDaemon(const DoctorContext& context, const Host& host) {
  return context.evidence.daemons.ok() &&
         std::ranges::any_of(*context.evidence.daemons, [&](const Evidence::Daemon& daemon) {
           return daemon.is_live && daemon.host == host.name;
         });
}

// A host with no other link up and no live daemon may simply be switched off, so it gets only
// advice.
void CheckHostLinks(DoctorContext& context, const Host& host) {
  std::vector<PortId> down;
  for (const EndPort* end : host.ports) {
    if (IsDownItself(context, end->id)) down.push_back(end->id);
  }
  if (down.empty()) return;
  if (std::ranges::any_of(host.ports, &EndPort::present) || HasLiveDaemon(context, host)) {
    for (const PortId end : down) AddLinkDown(context, end);
    return;
  }
  context.Add(
      {kAdvice, "host-down",
       fmt::format("{} is off or unplugged{}: {}", host.name,
                   Since(context.fabric.Find(down[0])->down_since), context.CableName(down[0])),
       "If the host is running, check its driver and its cable.", down});
}

// A dump has no port states, but a port that no subnet manager has set up has no LID.
void CheckActive(DoctorContext& context, PortId end) {
  const PortState state = LinkStateAt(context.fabric, *context.fabric.Find(end));
  const EndPort* adapter = context.AdapterAt(end);
  if (state == PortState::kActive && (!adapter || IsUnicast(adapter->lid))) return;
  context.Add({kWarning,
               "inactive-link",
               fmt::format("{} is up, but {}, so it carries no traffic", context.CableName(end),
                           state == PortState::kActive ? "the adapter has no LID"
                                                       : fmt::format("in {}", ToString(state))),
               "A new link waits for the subnet manager's next sweep. If this lasts, look for the "
               "port in its log.",
               {end}});
}

}  // namespace

void CheckOutages(DoctorContext& context) {
  CheckSwitches(context);
  for (const PortId end : context.cables) {
    if (context.fabric.Find(end)->LinkIsUp()) {
      if (!IsDrained(context.map, end)) CheckActive(context, end);
    } else if (context.fabric.RowOf(end.node) && IsDownItself(context, end)) {
      AddLinkDown(context, end);
    }
  }
  for (const Host& host : context.hosts) CheckHostLinks(context, host);
}

}  // namespace mapperd::doctor
