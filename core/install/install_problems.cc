#include "core/install/install_problems.h"

#include <algorithm>

#include "core/fabric/labels.h"
#include "fmt/core.h"

namespace mapperd::install {

Problem NotInstalled(std::string_view why) {
  return {ProblemKind::kNotInstalled, fmt::format("not installed: {}", why)};
}

Problem ProblemOfFailedWrites(const Fabric& fabric, std::span<const Guid> switches) {
  Problem problem = NotInstalled(
      fmt::format("{} does not take its table. The write is tried again by other directed routes; "
                  "if this lasts, check the switch",
                  ListSome(fabric, switches)));
  problem.subjects = SubjectsOf(fabric, switches);
  return problem;
}

std::optional<Problem> ProblemOfNoPlugin(const Fabric& fabric, std::span<const PluginState> plugins,
                                         std::string_view socket_path) {
  const SubnetManager* master = fabric.FindMaster();
  // If there is no master SM, the coordinator has already posted that problem. If the map's master
  // has a plug-in connected, that SM has just handed over and the map is about to change.
  if (master == nullptr || std::ranges::count(plugins, master->port, &PluginState::port) > 0) {
    return std::nullopt;
  }
  const EndPort* end = fabric.FindEndPort(master->port);
  Problem problem(
      ProblemKind::kNoPlugin,
      fmt::format(
          "not installed: the master subnet manager on {} has no mapperd plug-in connected "
          "to {}. Put `event_plugin_name mapperd-opensm` and `routing_engine "
          "mapperd,OLD_ENGINE` in its settings and restart it. If they are there, see "
          "its log: it loads only a plug-in built for its own version. If it runs on another "
          "node, run a candidate there, with etcd as the store",
          end != nullptr ? DisplayName(fabric, end->id) : ToString(master->port), socket_path));
  problem.subjects.push_back(SubjectOf(fabric, end != nullptr ? end->id.node : master->port));
  return problem;
}

Problem ProblemOfAnotherSubnet(const PluginState& plugin) {
  return {ProblemKind::kSubnetWithoutDaemon,
          fmt::format("the OpenSM on port {} is not on this subnet, but leaves its routes to this "
                      "daemon, which cannot route its subnet. Take mapperd out of that OpenSM's "
                      "settings, or give its subnet a daemon with its own adapter and run_dir, and "
                      "give that OpenSM the run_dir as MAPPERD_RUN_DIR",
                      ToString(plugin.port))};
}

std::string WhyNotInSync(const Fabric& fabric, const PluginState& master) {
  if (master.held.empty()) return "OpenSM has not brought up every switch of the map: see its log";
  std::vector<std::string> ports;
  ports.reserve(master.held.size());
  for (const PortId port : master.held) ports.push_back(DisplayName(fabric, port));
  return fmt::format("the links at {} stay in Init until the switches hold safe tables",
                     ListSome(ports));
}

std::string NoteOfDrift(const Map& map, std::span<const Guid> switches, std::uint64_t blocks) {
  return fmt::format(
      "drift at epoch {}: the table of {} differed from the map in {} blocks, which were "
      "rewritten. Something else may be writing to the switches",
      Raw(map.epoch), ListSome(map.fabric, switches), blocks);
}

}  // namespace mapperd::install
