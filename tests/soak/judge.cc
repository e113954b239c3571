#include "tests/soak/judge.h"

#include <regex>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/fabric/pruning.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

// ibnetdiscover does not print a port's state. A line of iblinkinfo begins like this:
//   0x0002c90300000001 "leaf001"  1  4[  ] ==( 4X 53.125 Gbps Initialize/  LinkUp)==>
std::vector<PortId> SwitchPortsNotYetActive(const std::string& text) {
  static const std::regex kPort(R"(^(0x[0-9a-f]+) ".*" +\d+ +(\d+)\[[^\]]*\] ==\()");
  std::vector<PortId> ports;
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(text, '\n'))) {
    if (line.find("LinkUp") == line.npos || line.find("Active/") != line.npos) continue;
    std::smatch match;
    if (!std::regex_search(line, match, kPort)) throw std::runtime_error("iblinkinfo: " + line);
    ports.push_back(
        {Guid{std::stoull(match[1], nullptr, 16)}, static_cast<PortNum>(std::stoi(match[2]))});
  }
  return ports;
}

Disturbance Between(const ReadBack& before, const ReadBack& after) {
  return Compare(before.fabric, before.routes, after.fabric, after.routes);
}

}  // namespace

std::optional<ReadBack> ReadSwitches(Simulator& simulator, Guid adapter,
                                     const std::map<Guid, Guid>& first_guids) {
  const std::uint64_t writes = simulator.model().Counters().lft_sets;
  // The states come first: a link that is Active now is still Active when the LFTs are read.
  const absl::StatusOr<std::string> states = OutputOf(Must(simulator.At(
      adapter, {"iblinkinfo", "--line", "--switches-only", "--node-name-map", "/dev/null"},
      Program::kInstrument)));
  const absl::StatusOr<Fabric> fabric = simulator.ReadFabric(adapter);
  absl::StatusOr<std::vector<Table>> read_tables = simulator.ReadTables(adapter);
  // ibsim may give a tool the late answer to a killed program's request, and the tool then crashes.
  if (!states.ok() || !fabric.ok() || !read_tables.ok()) return std::nullopt;
  if (simulator.model().Counters().lft_sets != writes) return std::nullopt;
  const std::vector<PortId> waiting = SwitchPortsNotYetActive(*states);
  const Fabric active = WithoutLinks(*fabric, waiting);
  std::vector<Table>& tables = *read_tables;

  const auto restore = [&](Guid& guid) {
    if (first_guids.contains(guid)) guid = first_guids.at(guid);
  };
  std::vector<Node> nodes(active.nodes().begin(), active.nodes().end());
  for (Node& node : nodes) {
    restore(node.guid);
    for (Port& port : node.ports) {
      restore(port.guid);
      if (port.peer) restore(port.peer->node);
    }
  }
  for (Table& table : tables) restore(table.node);
  ReadBack read{.fabric = Fabric(std::move(nodes)), .is_all_active = waiting.empty()};
  read.routes = RoutesFromTables(read.fabric, tables);
  return read;
}

std::optional<std::string> FindLoop(const ReadBack& now) {
  const Report report = Verify(now.fabric, now.routes);
  if (!report.loops.empty()) return "a forwarding loop " + Describe(now.fabric, report.loops[0]);
  if (report.credit_loop.empty()) return std::nullopt;
  return report.host_credit_loop.empty()
             ? "a credit loop: " + Describe(now.fabric, report.credit_loop)
             : "a credit loop among host routes: " + Describe(now.fabric, report.host_credit_loop);
}

std::optional<std::string> FindUndelivered(const ReadBack& now) {
  if (!now.is_all_active) return "some links are not Active";
  const Report report = Verify(now.fabric, now.routes);
  if (report.Safe()) return std::nullopt;
  return absl::StrJoin(Describe(now.fabric, report), "\n");
}

std::optional<std::string> FindUnsafeGroup(const ReadBack& now, const GroupPorts& ports) {
  if (HaveCreditLoop(now.fabric, now.routes, {&ports, 1})) return "multicast closes a credit loop";
  GroupPorts members = PortsOfHosts(now.fabric);
  std::erase_if(members, [&](PortId port) { return !ports.contains(port); });
  if (DeliversToAll(now.fabric, ports, members)) return std::nullopt;
  return "the multicast group does not deliver once to each member";
}

std::optional<std::string> FindUncountedMoves(const ReadBack& before, const ReadBack& after,
                                              std::span<const EpochRecord> epochs, bool has_cut) {
  const bool lost_a_cable = has_cut || Count(after.fabric) != Count(before.fabric);
  std::uint64_t counted = 0;
  for (const EpochRecord& record : epochs) {
    if (!lost_a_cable && record.routes.moved > 0) {
      return fmt::format("no cable failed, but epoch {} ({}) moved {} routes", Raw(record.epoch),
                         record.cause, record.routes.moved);
    }
    // A daemon that is killed between the commit and the count leaves the epoch with no count.
    if (lost_a_cable && record.install_state == InstallState::kCommitted) return std::nullopt;
    counted += record.routes.excess;
  }
  const std::uint64_t moved = Between(before, after).excess;
  if (moved <= counted) return std::nullopt;
  return fmt::format("{} working routes moved, and the history counts {}", moved, counted);
}

std::optional<std::string> FindRoutesNotHome(const ReadBack& first, const ReadBack& healed,
                                             std::string_view status) {
  static const std::regex kExcuse("home.*`mapctl |`mapctl .*home");
  const std::uint64_t moved = Between(first, healed).moved;
  if (moved == 0 || std::regex_search(status.begin(), status.end(), kExcuse)) return std::nullopt;
  return fmt::format("{} routes of the healed fabric are not as at first, and status is silent",
                     moved);
}

}  // namespace mapperd::test
