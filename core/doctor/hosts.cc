// Finds hosts that have no unique name, and hosts that have no live agent.

#include "absl/container/flat_hash_set.h"
#include "core/doctor/checks.h"
#include "core/fabric/host_report.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

void CheckName(DoctorContext& context, const Host& host, PortId end) {
  if (host.source != NameSource::kGuid) return;
  const NameClaim claim = ClaimOf(*context.fabric.Find(end.node));
  const bool is_shared = claim.source != NameSource::kGuid;
  context.Add({.severity = kAdvice,
               .kind = "unnamed-host",
               .summary = fmt::format("{}: {}", context.CableName(end),
                                      is_shared ? "another host is called " + claim.host + " too"
                                                : "the adapter's description names no host"),
               .next_step =
                   "Run rdma-ndd or a mapperd agent on the host, once it has a name of its "
                   "own, or list the adapter in a node-name map.",
               .nodes = {end.node}});
}

void CheckAgent(DoctorContext& context, const Host& host, PortId end,
                const absl::flat_hash_set<std::string>& live) {
  bool had_agent = false;
  for (const EndPort* port : host.ports) {
    const auto& report = context.fabric.Find(port->id.node)->reported.host;
    if (report && live.contains(Printable(report->name))) return;
    had_agent |= report != nullptr;
  }
  // The agent's report may not have reached the map yet.
  if (!had_agent && live.contains(host.name)) return;
  context.Add({.severity = had_agent ? kWarning : kAdvice,
               .kind = "no-agent",
               .summary = fmt::format("{} is on the fabric, but {}: {}", host.name,
                                      had_agent ? "its agent is silent" : "has no agent",
                                      context.CableName(end)),
               .next_step = had_agent
                                ? "See whether mapperd runs there, and what its `mapctl status` "
                                  "says. Until then the host's map is not renewed."
                                : "Start mapperd there, if its jobs are to have the map.",
               .nodes = {end.node}});
}

}  // namespace

void CheckHosts(DoctorContext& context) {
  const auto& daemons = context.evidence.daemons;
  const bool is_cluster = daemons.ok() && daemons->size() > 1;
  absl::flat_hash_set<std::string> live;
  if (is_cluster) {
    for (const Evidence::Daemon& daemon : *daemons) {
      if (daemon.is_live) live.insert(daemon.host);
    }
  } else {
    context.Skip("agents",
                 daemons.ok() ? "this daemon runs alone" : std::string(daemons.status().message()));
  }
  for (const Host& host : context.hosts) {
    const auto present = std::ranges::find_if(host.ports, &EndPort::present);
    if (present == host.ports.end()) continue;
    const PortId end = (*present)->id;
    if (context.fabric.Find(end.node)->kind == NodeKind::kRouter) continue;
    CheckName(context, host, end);
    if (is_cluster) CheckAgent(context, host, end, live);
  }
}

}  // namespace mapperd::doctor
