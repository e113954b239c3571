// The commands that report on daemons. mapctl status shows this daemon's state and problems, or a
// summary of a map in a file. mapctl nodes lists the daemons of the cluster.
#include "common/rpc/api_messages.h"
#include "core/fabric/host_report.h"
#include "core/fabric/hosts.h"
#include "core/util/counting.h"
#include "core/util/printable.h"
#include "fmt/format.h"
#include "proto/api.pb.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using Status = v1::GetStatusResponse;

std::string_view ModeOf(const Status& status) {
  return ToString(status.mode() == v1::MODE_ROUTE ? Mode::kRoute : Mode::kObserve);
}

std::string_view RoleOf(const Status& status) {
  if (status.role() == v1::ROLE_COORDINATOR) return "coordinator";
  return status.role() == v1::ROLE_AGENT ? "agent" : "candidate";
}

std::string_view ManagerState(const Status::Manager& manager) {
  constexpr std::array kNames = {"not active", "discovering", "standby", "master"};
  return std::size_t(manager.state()) < kNames.size() ? kNames[manager.state()] : "unknown";
}

std::string CableText(const Status::Cable& cable) {
  const auto end = [](const Status::Place& at) {
    return fmt::format("{} port {}", at.name(), at.port());
  };
  return cable.has_b() ? end(cable.a()) + " - " + end(cable.b()) : end(cable.a());
}

Json CableJson(const Status::Cable& cable) {
  const auto end = [](const Status::Place& at) -> Json {
    return Json{{"guid", Guid{at.guid()}}, {"name", at.name()}, {"port", at.port()}};
  };
  return {{"a", end(cable.a())}, {"b", cable.has_b() ? end(cable.b()) : Json()}};
}

Json SubjectJson(const Problem::Subject& subject) {
  using enum Problem::Subject::Type;
  return With(
      JSON_OF(subject, type, name),
      {{"guid", subject.type == kNode || subject.type == kPort ? Json(subject.id.node) : Json()},
       {"port", subject.type == kPort ? Json(subject.id.port) : Json()}});
}

Json ProblemJson(const Problem& problem) {
  return With(JSON_OF(problem, kind, severity, message),
              {{"subjects", ArrayOf(problem.subjects, SubjectJson)}});
}

Json StatusJson(const Status& status, bool live) {
  const auto manager = [](const Status::Manager& it) {
    return Json{{"port_guid", Guid{it.port_guid()}},
                {"name", it.name()},
                {"state", ManagerState(it)},
                {"priority", it.priority()}};
  };
  const auto hold = [](const Status::Hold& it) {
    return Json{{"link", CableJson(it.link())}, {"strikes", it.strikes()}, {"held", it.held()}};
  };

  const auto node = [](const Status::Place& it) {
    return Json{{"guid", Guid{it.guid()}}, {"name", it.name()}};
  };
  return With(JSON_OF(status, cluster, epoch, committed, installed, provisional, switches, adapters,
                      links, hosts, frozen),
              {{"mode", ModeOf(status)},
               {"role", live ? Json(RoleOf(status)) : Json()},
               {"coordinator", TextOrNull(status.coordinator())},
               {"managers", ArrayOf(status.managers(), manager)},
               {"problems", ArrayOf(status.problems())},
               {"problem_details", ArrayOf(ProblemsOf(status), ProblemJson)},
               {"notes", ArrayOf(status.notes())},
               {"holds", ArrayOf(status.holds(), hold)},
               {"drains", Json{{"links", ArrayOf(status.drained_links(), CableJson)},
                               {"nodes", ArrayOf(status.drained_nodes(), node)}}},
               {"counters", JSON_OF(status, probes_sent, blocks_written, blocks_mended)},
               {"changed_at", TimeOf(status.changed_at_ms())},
               {"confirmed_at", TimeOf(status.confirmed_at_ms())}});
}

Styled EpochText(const Status& status) {
  const std::string text = status.epoch() == 0 ? "no map yet" : fmt::to_string(status.epoch());
  if (status.committed() > status.epoch()) {
    return {Style::kWarning,
            fmt::format("{}; {} is committed, and not yet active", text, status.committed())};
  }
  if (status.epoch() == 0) return {Style::kWarning, text};
  if (!status.installed()) return {Style::kWarning, text + ", not installed"};
  return {Style::kGood, text + ", installed"};
}

void PrintStatus(const Status& status, bool live) {
  const auto warning = [](std::string_view label) { return Styled(Style::kWarning, label); };
  TextTable table;
  if (live || status.epoch() != 0) {
    table.Add("Cluster", status.cluster());
    table.Add("Mode", ModeOf(status));
    table.Add("Epoch", live ? EpochText(status) : fmt::to_string(status.epoch()));
    table.Add("Changed", LocalTime(TimeOf(status.changed_at_ms())));
  }
  if (const Time confirmed = TimeOf(status.confirmed_at_ms()); live) {
    table.Add("Confirmed", confirmed == Time{} ? "not yet" : LocalTime(confirmed));
  }
  if (live && status.role() != v1::ROLE_COORDINATOR) {
    table.Add("Role",
              fmt::format("{}, {}", RoleOf(status),
                          status.coordinator().empty() ? "with no coordinator"
                                                       : "following " + status.coordinator()));
  } else if (live && status.nodes() > 1) {
    table.Add("Role", "coordinator of " + Pluralize(status.nodes(), "node"));
  }
  const FabricCounts counts{static_cast<int>(status.switches()),
                            static_cast<int>(status.adapters()), static_cast<int>(status.links())};
  table.Add("Fabric", Text(counts) + ", " + Pluralize(status.hosts(), "host"));
  for (const auto& manager : status.managers()) {
    table.Add("Manager", fmt::format("{} ({}), {}, priority {}", manager.name(),
                                     ToString(Guid{manager.port_guid()}), ManagerState(manager),
                                     manager.priority()));
  }
  if (status.frozen())
    table.Add(warning("Frozen"), "only repairs move routes, until `mapctl thaw`");
  for (const auto& link : status.drained_links()) table.Add(warning("Drained"), CableText(link));
  for (const auto& node : status.drained_nodes()) table.Add(warning("Drained"), node.name());
  for (const auto& hold : status.holds()) {
    table.Add(warning(hold.held() ? "Held down" : "Failed lately"),
              fmt::format("{}, {}", CableText(hold.link()), Pluralize(hold.strikes(), "failure")));
  }
  if (live) {
    table.Add(
        "Since start",
        fmt::format("{} sent, {} written, {} repaired", Pluralize(status.probes_sent(), "probe"),
                    Pluralize(status.blocks_written(), "block"), status.blocks_mended()));
  }
  for (const std::string& note : status.notes()) table.Add("Note", note);
  for (const std::string& problem : status.problems())
    table.Add(Styled(Style::kBad, "PROBLEM"), problem);
  table.Print();
}

absl::StatusOr<Status> LoadStatus(const Options& options) {
  if (options.file.empty()) return Query(options, &ApiClient::GetStatus);
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  return StatusOf(map);
}

// From a file, only the names of the hosts that have run a daemon are known.
absl::StatusOr<std::vector<NodeStatus>> LoadNodes(const Options& options) {
  if (options.file.empty()) return Query(options, &ApiClient::GetNodes);
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  std::vector<NodeStatus> nodes;
  for (const Host& host : HostsOf(map.fabric)) {
    const AgentReport& reported = map.fabric.Find(host.ports.front()->id.node)->reported;
    if (reported.host) nodes.push_back({.name = Printable(reported.host->name)});
  }
  return nodes;
}

std::string_view RoleOf(const NodeStatus& node) {
  return node.is_coordinator ? "coordinator" : node.role == Role::kAgent ? "agent" : "candidate";
}

Styled NodeState(const NodeStatus& node) {
  if (!node.is_live && node.silent_for) return {Style::kBad, "lost"};
  if (!node.is_live) return {Style::kWarning, "unheard"};
  return node.lag > 0 ? Styled(Style::kWarning, "behind") : Styled(Style::kGood, "current");
}

std::string Ago(std::chrono::milliseconds time) {
  using namespace std::chrono_literals;
  if (time < 2min) return fmt::format("{} s ago", time / 1s);
  return time < 2h ? fmt::format("{} min ago", time / 1min) : fmt::format("{} h ago", time / 1h);
}

Json NodeJson(const NodeStatus& node) {
  const auto if_heard = [&](Json value) { return node.silent_for ? std::move(value) : Json(); };
  return {{"name", node.name},
          {"state", NodeState(node).text},
          {"role", if_heard(RoleOf(node))},
          {"epoch", if_heard(node.epoch)},
          {"lag", if_heard(node.lag)},
          {"last_heard_ms", if_heard(node.silent_for ? node.silent_for->count() : 0)},
          {"release", if_heard(node.release)},
          {"protocol", if_heard(node.protocol)},
          {"objection", TextOrNull(node.objection)}};
}

}  // namespace

Result RunStatus(const Options& options) {
  const ApiClient::Deadline deadline = DeadlineOf(options);
  absl::Status waited;
  absl::StatusOr<Status> status;
  do {  // Repeat if a new epoch begins between the wait and the query.
    if (options.wait) waited = AwaitInstalled(Epoch{}, deadline);
    status = LoadStatus(options);
  } while (options.wait && waited.ok() && status.ok() && !status->installed());
  RETURN_IF_ERROR(status.status());
  const bool live = options.file.empty();
  options.json ? PrintJson(StatusJson(*status, live)) : PrintStatus(*status, live);
  RETURN_IF_ERROR(waited);
  return status->problems().empty() ? ExitCode::kOk : ExitCode::kFinding;
}

Result RunNodes(const Options& options) {
  ASSIGN_OR_RETURN(const auto nodes, LoadNodes(options));
  TextTable table({"NODE", "STATE", "ROLE", "EPOCH", "LAG", "LAST HEARD", "RELEASE", "OBJECTION"});
  for (const NodeStatus& node : nodes) {
    if (node.silent_for) {
      table.Add(node.name, NodeState(node), RoleOf(node), Raw(node.epoch), node.lag,
                TextTable::Figure{Ago(*node.silent_for)}, node.release,
                Styled(Style::kBad, node.objection));
    } else {
      table.Add(node.name, NodeState(node));
    }
  }
  options.json ? PrintJson({{"nodes", ArrayOf(nodes, NodeJson)}}) : table.Print();
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
