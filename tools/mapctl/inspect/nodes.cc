// mapctl nodes: the daemons of the cluster.
#include "core/fabric/host_report.h"
#include "core/fabric/hosts.h"
#include "core/util/printable.h"
#include "fmt/format.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

// From a file, only the names of the hosts that have run a daemon are known.
absl::StatusOr<std::vector<NodeStatus>> LoadNodes(const Options& options) {
  if (options.file.empty()) {
    const Progress progress("asking the daemon");
    const auto client = ConnectToRead(options);
    return client.ok() ? client->GetNodes() : client.status();
  }
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  std::vector<NodeStatus> nodes;
  for (const Host& host : HostsOf(map.fabric)) {
    const Reported& reported = map.fabric.Find(host.ports.front()->id.node)->reported;
    if (reported.host) nodes.push_back({.name = Printable(reported.host->name)});
  }
  return nodes;
}

std::string_view RoleOf(const NodeStatus& node) {
  return node.is_coordinator ? "coordinator" : node.role == Role::kAgent ? "agent" : "candidate";
}

std::string_view StateOf(const NodeStatus& node) {
  if (!node.is_live) return node.silent_for ? "lost" : "unheard";
  return node.lag > 0 ? "behind" : "current";
}

Style StyleOf(const NodeStatus& node) {
  if (!node.is_live) return node.silent_for ? Style::kBad : Style::kWarning;
  return node.lag > 0 ? Style::kWarning : Style::kGood;
}

std::string Ago(std::chrono::milliseconds time) {
  using namespace std::chrono_literals;
  if (time < 2min) return fmt::format("{} s ago", time / 1s);
  return time < 2h ? fmt::format("{} min ago", time / 1min) : fmt::format("{} h ago", time / 1h);
}

Json NodeJson(const NodeStatus& node) {
  const auto if_heard = [&](Json value) { return node.silent_for ? std::move(value) : Json(); };
  return {{"name", node.name},
          {"state", StateOf(node)},
          {"role", if_heard(RoleOf(node))},
          {"epoch", if_heard(Raw(node.epoch))},
          {"lag", if_heard(node.lag)},
          {"last_heard_ms", if_heard(node.silent_for ? node.silent_for->count() : 0)},
          {"release", if_heard(node.release)},
          {"protocol", if_heard(node.protocol)},
          {"objection", TextOrNull(node.objection)}};
}

}  // namespace

Result RunNodes(const Options& options) {
  ASSIGN_OR_RETURN(const auto nodes, LoadNodes(options));
  if (options.json) {
    PrintJson({{"nodes", ArrayOf(nodes, NodeJson)}});
    return ExitCode::kOk;
  }
  TextTable table;
  table.Head({"NODE", "STATE", "ROLE", "EPOCH", "LAG", "LAST HEARD", "RELEASE", "OBJECTION"});
  for (const NodeStatus& node : nodes) {
    const Styled state(StyleOf(node), StateOf(node));
    if (node.silent_for) {
      table.Add(node.name, state, RoleOf(node), Raw(node.epoch), node.lag,
                TextTable::Figure{Ago(*node.silent_for)}, node.release,
                Styled(Style::kBad, node.objection));
    } else {
      table.Add(node.name, state);
    }
  }
  table.Print();
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
