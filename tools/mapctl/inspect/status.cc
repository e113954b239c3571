// mapctl status: the daemon's state and problems, or a summary of a map in a file.
#include "common/rpc/api_messages.h"
#include "core/util/counting.h"
#include "fmt/format.h"
#include "proto/api.pb.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using Status = v1::GetStatusResponse;

Time TimeOf(std::int64_t ms) { return Time(std::chrono::milliseconds(ms)); }

std::string_view ModeOf(const Status& status) {
  return ToString(status.mode() == v1::MODE_ROUTE ? Mode::kRoute : Mode::kObserve);
}

std::string_view RoleOf(const Status& status) {
  if (status.role() == v1::ROLE_COORDINATOR) return "coordinator";
  return status.role() == v1::ROLE_AGENT ? "agent" : "candidate";
}

std::string_view StateOf(const Status::Manager& manager) {
  constexpr std::array kNames = {"not active", "discovering", "standby", "master"};
  return std::size_t(manager.state()) < kNames.size() ? kNames[manager.state()] : "unknown";
}

std::string Text(const Status::Cable& cable) {
  const auto end = [](const Status::Place& at) {
    return fmt::format("{} port {}", at.name(), at.port());
  };
  return cable.has_b() ? end(cable.a()) + " - " + end(cable.b()) : end(cable.a());
}

Json ToJson(const Status::Cable& cable) {
  const auto end = [](const Status::Place& at) -> Json {
    return Json{{"guid", Guid{at.guid()}}, {"name", at.name()}, {"port", at.port()}};
  };
  return {{"a", end(cable.a())}, {"b", cable.has_b() ? end(cable.b()) : Json()}};
}

Json SubjectToJson(const Problem::Subject& subject) {
  using enum Problem::Subject::Type;
  return Json{
      {"type", ToString(subject.type)},
      {"name", subject.name},
      {"guid", subject.type == kNode || subject.type == kPort ? Json(subject.id.node) : Json()},
      {"port", subject.type == kPort ? Json(Raw(subject.id.port)) : Json()}};
}

Json ProblemToJson(const Problem& problem) {
  return Json{{"kind", ToString(problem.kind)},
              {"severity", ToString(problem.severity)},
              {"subjects", ArrayOf(problem.subjects, SubjectToJson)},
              {"message", problem.message}};
}

Json ToJson(const Status& status, bool live) {
  const auto manager = [](const Status::Manager& it) {
    return Json{{"port_guid", Guid{it.port_guid()}},
                {"name", it.name()},
                {"state", StateOf(it)},
                {"priority", it.priority()}};
  };
  const auto hold = [](const Status::Hold& it) {
    return Json{{"link", ToJson(it.link())}, {"strikes", it.strikes()}, {"held", it.held()}};
  };
  const auto link = [](const Status::Cable& it) { return ToJson(it); };
  const auto node = [](const Status::Place& it) {
    return Json{{"guid", Guid{it.guid()}}, {"name", it.name()}};
  };
  return Json{
      {"cluster", status.cluster()},
      {"mode", ModeOf(status)},
      {"epoch", status.epoch()},
      {"committed", status.committed()},
      {"installed", status.installed()},
      {"provisional", status.provisional()},
      {"role", live ? Json(RoleOf(status)) : Json()},
      {"coordinator", TextOrNull(status.coordinator())},
      {"switches", status.switches()},
      {"adapters", status.adapters()},
      {"links", status.links()},
      {"hosts", status.hosts()},
      {"managers", ArrayOf(status.managers(), manager)},
      {"problems", ArrayOf(status.problems())},
      {"problem_details", ArrayOf(ProblemsOf(status), ProblemToJson)},
      {"notes", ArrayOf(status.notes())},
      {"holds", ArrayOf(status.holds(), hold)},
      {"drains", Json{{"links", ArrayOf(status.drained_links(), link)},
                      {"nodes", ArrayOf(status.drained_nodes(), node)}}},
      {"frozen", status.frozen()},
      {"counters", Json{{"probes_sent", status.probes_sent()},
                        {"blocks_written", status.blocks_written()},
                        {"blocks_mended", status.blocks_mended()}}},
      {"changed_at", TimeOf(status.changed_at_ms())},
      {"confirmed_at", TimeOf(status.confirmed_at_ms())},
  };
}

Styled EpochOf(const Status& status) {
  const std::string text = status.epoch() == 0 ? "no map yet" : fmt::to_string(status.epoch());
  if (status.committed() > status.epoch()) {
    return {Style::kWarning,
            fmt::format("{}; {} is committed, and not yet active", text, status.committed())};
  }
  if (status.epoch() == 0) return {Style::kWarning, text};
  if (!status.installed()) return {Style::kWarning, text + ", not installed"};
  return {Style::kGood, text + ", installed"};
}

void Print(const Status& status, bool live) {
  const auto warning = [](std::string_view label) { return Styled(Style::kWarning, label); };
  TextTable table;
  if (live || status.epoch() != 0) {
    table.Add("Cluster", status.cluster());
    table.Add("Mode", ModeOf(status));
    table.Add("Epoch", live ? EpochOf(status) : fmt::to_string(status.epoch()));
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
    table.Add("Role", "coordinator of " + Counted(status.nodes(), "node"));
  }
  const FabricCounts counts{static_cast<int>(status.switches()),
                            static_cast<int>(status.adapters()), static_cast<int>(status.links())};
  table.Add("Fabric", mapctl::Text(counts) + ", " + Counted(status.hosts(), "host"));
  for (const auto& manager : status.managers()) {
    table.Add("Manager", fmt::format("{} ({}), {}, priority {}", manager.name(),
                                     ToString(Guid{manager.port_guid()}), StateOf(manager),
                                     manager.priority()));
  }
  if (status.frozen())
    table.Add(warning("Frozen"), "only repairs move routes, until `mapctl thaw`");
  for (const auto& link : status.drained_links()) table.Add(warning("Drained"), Text(link));
  for (const auto& node : status.drained_nodes()) table.Add(warning("Drained"), node.name());
  for (const auto& hold : status.holds()) {
    table.Add(warning(hold.held() ? "Held down" : "Failed lately"),
              fmt::format("{}, {}", Text(hold.link()), Counted(hold.strikes(), "failure")));
  }
  if (live) {
    table.Add(
        "Since start",
        fmt::format("{} sent, {} written, {} repaired", Counted(status.probes_sent(), "probe"),
                    Counted(status.blocks_written(), "block"), status.blocks_mended()));
  }
  for (const std::string& note : status.notes()) table.Add("Note", note);
  for (const std::string& problem : status.problems())
    table.Add(Styled(Style::kBad, "PROBLEM"), problem);
  table.Print();
}

absl::StatusOr<Status> LoadStatus(const Options& options) {
  if (options.file.empty()) {
    const Progress progress("asking the daemon");
    const auto client = ConnectToRead(options);
    return client.ok() ? client->GetStatus() : client.status();
  }
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  return StatusOf(map);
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
  if (!status.ok()) return status.status();
  const bool live = options.file.empty();
  options.json ? PrintJson(ToJson(*status, live)) : Print(*status, live);
  if (!waited.ok()) return waited;
  return status->problems().empty() ? ExitCode::kOk : ExitCode::kFinding;
}

}  // namespace mapperd::mapctl
