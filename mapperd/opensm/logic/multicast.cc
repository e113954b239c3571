#include "mapperd/opensm/logic/multicast.h"

#include <algorithm>
#include <iterator>

#include "core/routing/multicast.h"
#include "mapperd/opensm/logic/group_ports.h"
#include "mapperd/opensm/protocol/multicast_codec.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

// A silent switch must not hold up a repair. Once its neighbours have removed their uplinks to it,
// no multicast packet turns at that switch anyway.
constexpr std::chrono::milliseconds kMftPatienceBeforeWave{100};
constexpr std::chrono::milliseconds kMftPatience{1000};  // OpenSM tries for 800 ms by default.

auto LinksBetweenSwitches(const Map& map) {
  std::vector<std::tuple<PortId, PortId, bool>> links;
  for (const Node& node : map.fabric.nodes()) {
    for (std::size_t number = 1; node.IsSwitch() && number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      if (!port.LinkIsUp() || !map.fabric.RowOf(port.peer->node)) continue;
      const PortId end{node.guid, static_cast<PortNum>(number)};
      links.emplace_back(end, *port.peer, port.state == PortState::kActive && !IsDrained(map, end));
    }
  }
  return links;
}

}  // namespace

void Multicast::BuildGroup(Lid mlid) {
  std::vector<PortId> ports = PortsOf(mlid);
  if (ports.empty()) {
    ports_.erase(mlid);
    return;
  }
  OverwriteUnknownBlock(MftBlockOf(mlid));
  for (const PortId& port : ports) subnet_.AddPort(mlid, port);
  ports_[mlid] = std::move(ports);
}

std::set<Guid> Multicast::BeforeWave(const ToPlugin_Wave& wave, const SwitchPaths& paths) {
  plan_ = wave.has_multicast() ? Unpack(wave.multicast()) : std::nullopt;
  if (!plan_) {
    if (wave.has_multicast()) {
      subnet_.Warn("the daemon's multicast trees are malformed, and are ignored");
      has_daemons_trees_ = false;
    }
    return {};
  }
  has_daemons_trees_ = true;
  fitted_to_.reset();
  RemoveUplinks(plan_->pauses ? MulticastPlan{.down = plan_->down} : *plan_, &paths);
  return {};  // AfterWave() waits longer, and reports the switches that still have not answered.
}

std::set<Guid> Multicast::AfterWave(const ToPlugin_Wave& /*wave*/, const SwitchPaths& paths,
                                    const Routes& routes, bool all_written) {
  const std::optional<MulticastPlan> plan = std::exchange(plan_, std::nullopt);
  if (!plan) {
    if (!has_daemons_trees_) Fit(routes, &paths, IfUnsafe::kConnect);
    return {};
  }
  if (plan->pauses && !all_written) {
    // The map's routes may be long in coming, and multicast should not pause until then.
    Fit(routes, &paths, IfUnsafe::kKeep);
    return {};
  }
  return AddUplinks(*plan, &paths);
}

void Multicast::OnTablesWritten(const Routes& routes) {
  // A switch that returns has whatever MFT it had, or was given meanwhile.
  const std::vector<Guid> present = subnet_.Switches();
  for (auto& [number, switches] : known_) {
    std::erase_if(switches, [&](Guid node) { return !std::ranges::binary_search(present, node); });
  }
  unsent_.clear();  // OpenSM is about to write every MFT.
  if (has_daemons_trees_ && !is_incomplete_) return;
  Fit(routes, nullptr, trees_.switches.empty() ? IfUnsafe::kConnect : IfUnsafe::kKeep);
}

void Multicast::Reset() {
  // The groups keep their ports until the sweep that follows has fitted trees to the new routes.
  known_.clear();
  has_daemons_trees_ = false;
  fitted_to_.reset();
}

void Multicast::OnDaemonLost(const Routes& routes) {
  has_daemons_trees_ = false;
  if (is_incomplete_) Fit(routes, nullptr, IfUnsafe::kKeep);
}

void Multicast::Fit(const Routes& routes, const SwitchPaths* paths, IfUnsafe if_unsafe) {
  Map map = subnet_.Cabling();
  FitInputs inputs{routes, LinksBetweenSwitches(map)};
  if (fitted_to_ == inputs && !is_incomplete_) return;
  fitted_to_ = std::move(inputs);
  map.routing.routes = routes;
  ChosenTrees chosen = FitMulticastTrees(std::move(map), trees_);
  if (!chosen.is_safe) {
    const bool keeps = if_unsafe == IfUnsafe::kKeep;
    subnet_.Warn(
        std::string("no multicast tree is free of credit loops with the present routes: ") +
        (keeps ? "the trees are not repaired until the daemon sends routes"
               : "multicast can deadlock until the daemon replaces those routes"));
    if (keeps) return;
  }
  const MulticastPlan plan{.trees =
                               std::make_shared<const MulticastTrees>(std::move(chosen.trees))};
  RemoveUplinks(plan, paths);
  AddUplinks(plan, paths);  // If this fails, OpenSM sweeps again, and Fit() is called again.
}

// Removes each uplink that `plan` lacks, unless its cable is down.
void Multicast::RemoveUplinks(const MulticastPlan& plan, const SwitchPaths* paths) {
  const MulticastTrees common = CommonUplinks(trees_, *plan.trees, plan.down);
  if (common == trees_) return;
  is_incomplete_ = true;
  const std::set<MftBlock> changed = Rebuild(common);
  removals_.insert(changed.begin(), changed.end());
  AwaitRemovals(Send(changed, paths), kMftPatienceBeforeWave);
}

// Moves to the plan's trees, unless a removal is still unconfirmed. Returns the switches that were
// sent a removal and did not confirm it.
std::set<Guid> Multicast::AddUplinks(const MulticastPlan& plan, const SwitchPaths* paths) {
  std::set<Guid> failed;
  for (const MftBlock& block : AwaitRemovals(Send(removals_, paths), kMftPatience)) {
    failed.insert(block.node);
  }
  // An old uplink does no harm on a switch that is cut off, and so in no new tree. OpenSM writes
  // that switch's MFT before it makes the switch's links Active again.
  const auto is_in_the_way = [&](const MftBlock& block) {
    return HasUplinkAt(*plan.trees, block.node);
  };
  if (std::ranges::any_of(removals_, is_in_the_way)) return failed;
  if (*plan.trees != trees_) unsent_.merge(Rebuild(*plan.trees));
  // Nothing waits for these writes. If one is lost, OpenSM sweeps and writes every MFT again.
  Send(std::exchange(unsent_, {}), paths);
  is_incomplete_ = plan.trees->switches.empty();
  return failed;
}

// Returns those of the removals `sent` that stay unconfirmed.
std::set<MftBlock> Multicast::AwaitRemovals(const std::set<MftBlock>& sent,
                                            std::chrono::milliseconds patience) {
  std::set<MftBlock> unconfirmed = subnet_.Await(sent, patience);
  for (const MftBlock& block : sent) {
    if (!unconfirmed.contains(block)) removals_.erase(block);
  }
  return unconfirmed;
}

// Builds the groups from `trees`. Returns the blocks that have changed.
std::set<MftBlock> Multicast::Rebuild(const MulticastTrees& trees) {
  const MulticastTrees old = std::exchange(trees_, trees);
  std::array<bool, kMulticastTrees> is_same{};
  for (std::size_t i = 0; i < kMulticastTrees; ++i) {
    is_same[i] = old.switches == trees.switches && old.trees[i] == trees.trees[i];
  }
  std::set<MftBlock> changed;
  for (auto& [mlid, ports] : ports_) {
    if (is_same[Raw(mlid) % kMulticastTrees]) continue;
    const std::vector<PortId> before = std::exchange(ports, PortsOf(mlid));
    std::vector<PortId> differing;
    std::ranges::set_symmetric_difference(before, ports, std::back_inserter(differing));
    for (const PortId& port : differing) {
      subnet_.ClearGroup(mlid, port.node);
      changed.insert({port.node, MftBlockOf(mlid)});
    }
    if (differing.empty()) continue;
    for (const PortId& port : ports) subnet_.AddPort(mlid, port);
  }
  return changed;
}

// Returns the blocks that were sent. Those of a switch with no path wait for a later call.
std::set<MftBlock> Multicast::Send(const std::set<MftBlock>& blocks, const SwitchPaths* paths) {
  std::set<MftBlock> sent;
  for (const MftBlock& block : blocks) {
    if (paths && !paths->contains(block.node)) {
      unsent_.insert(block);
      continue;
    }
    subnet_.WriteBlock(block, paths ? &paths->at(block.node).route : nullptr);
    sent.insert(block);
  }
  return sent;
}

std::vector<PortId> Multicast::PortsOf(Lid mlid) const {
  return PortsOfGroup(trees_, mlid, subnet_.MembersOf(mlid),
                      [&](PortId a, PortId b) { return subnet_.AreCabled(a, b); });
}

// OpenSM writes a block only to the switches that are in one of the block's groups. Any other
// switch would keep an earlier master's tree, which might form a loop with ours.
void Multicast::OverwriteUnknownBlock(int number) {
  std::vector<Guid> present = subnet_.Switches();
  std::vector<Guid> unknown;
  std::ranges::set_difference(present, known_[number], std::back_inserter(unknown));
  for (const Guid node : unknown) subnet_.WriteBlock({node, number}, nullptr);
  known_[number] = std::move(present);
}

}  // namespace mapperd::opensm
