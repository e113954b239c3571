// Checks that exactly one subnet manager (SM) is master, and that it runs where it should.

#include "absl/strings/str_join.h"
#include "core/doctor/checks.h"
#include "core/fabric/host_report.h"
#include "fmt/core.h"

namespace mapperd::doctor {
namespace {

using State = SubnetManager::State;

Guid NodeOf(const DoctorContext& context, const SubnetManager& manager) {
  const EndPort* end = context.fabric.FindEndPort(manager.port);
  return end ? end->id.node : manager.port;
}

std::string Name(const DoctorContext& context, const SubnetManager& manager) {
  return fmt::format("{} (priority {})", context.Name(NodeOf(context, manager)), manager.priority);
}

bool IsKnownToLackCandidate(const DoctorContext& context, const SubnetManager& manager) {
  const Node* node = context.fabric.Find(NodeOf(context, manager));
  if (!node) return false;
  if (!node->reported.host || !context.evidence.daemons.ok()) return node->IsSwitch();
  return std::ranges::any_of(*context.evidence.daemons, [&](const Evidence::Daemon& daemon) {
    return daemon.is_live && !daemon.is_candidate &&
           daemon.host == Printable(node->reported.host->name);
  });
}

void CheckLocation(DoctorContext& context, const SubnetManager& manager) {
  const bool is_master = manager.state == State::kMaster;
  const auto add = [&](Finding::Severity if_master, std::string_view fault, std::string next_step) {
    context.Add(
        {.severity = is_master ? if_master : kAdvice,
         .kind = "unexpected-master",
         .summary = fmt::format("{} is on {}, {}",
                                is_master ? "the master" : "a standby that may become master",
                                Name(context, manager), fault),
         .next_step = std::move(next_step),
         .nodes = {NodeOf(context, manager)}});
  };
  if (!context.evidence.masters.empty() && !context.evidence.masters.contains(manager.port)) {
    add(kWarning, "which --master does not name",
        "Stop that subnet manager, and see that the intended one runs with the highest priority.");
  } else if (context.map.mode == Mode::kRoute && IsKnownToLackCandidate(context, manager)) {
    add(kCritical, "where no candidate can install mapperd's routes",
        "Stop that subnet manager. In route mode each needs the plug-in and a candidate beside "
        "it.");
  }
}

void CheckPriority(DoctorContext& context, const SubnetManager& master) {
  for (const SubnetManager& other : context.fabric.managers()) {
    if (other.state != State::kStandby || other.priority <= master.priority) continue;
    context.Add({.severity = kWarning,
                 .kind = "unexpected-master",
                 .summary = fmt::format("the master on {} has not handed over to the standby on {}",
                                        Name(context, master), Name(context, other)),
                 .next_step = "If this lasts, read the logs of both, and compare their sm_key.",
                 .nodes = {NodeOf(context, master), NodeOf(context, other)}});
  }
}

}  // namespace

void CheckManagers(DoctorContext& context) {
  const std::span<const SubnetManager> managers = context.fabric.managers();
  if (context.map.epoch == Epoch{} && managers.empty()) {
    return context.Skip("master", "this file does not list the subnet managers");
  }
  std::vector<SubnetManager> masters;
  for (const SubnetManager& manager : managers) {
    if (manager.state == State::kMaster) masters.push_back(manager);
    if (manager.state == State::kMaster || manager.state == State::kStandby) {
      CheckLocation(context, manager);
    }
  }
  if (masters.size() == 1) {
    CheckPriority(context, masters[0]);
  } else if (masters.size() > 1) {
    Finding finding{kCritical, "several-masters", "",
                    "Stop all but one, and give them the same sm_key before they start again."};
    std::vector<std::string> names;
    for (const SubnetManager& master : masters) {
      names.push_back(Name(context, master));
      finding.nodes.push_back(NodeOf(context, master));
    }
    finding.summary = "several subnet managers act as master: " + absl::StrJoin(names, ", ");
    context.Add(std::move(finding));
  } else if (std::ranges::count(managers, State::kDiscovering, &SubnetManager::state) > 0) {
    context.Skip("master", "a subnet manager is starting, and none is master yet");
  } else {
    context.Add({kCritical, "no-master",
                 "no subnet manager is master, so no new link becomes Active",
                 managers.empty() ? "Start a subnet manager."
                                  : "Restart the master, or see why no standby takes over."});
  }
}

}  // namespace mapperd::doctor
