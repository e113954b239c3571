#include "mapperd/opensm/logic/multicast.h"

#include <algorithm>
#include <iterator>

#include "core/fabric/pruning.h"
#include "core/routing/multicast.h"
#include "mapperd/opensm/logic/group_ports.h"
#include "mapperd/opensm/protocol/multicast_codec.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

constexpr std::chrono::milliseconds kMftTimeoutBeforeWave{100};  // A repair waits no longer.
constexpr std::chrono::milliseconds kMftTimeout{1000};  // OpenSM tries for 800 ms by default.
constexpr std::chrono::seconds kWaitForDaemonsTrees{10};

std::set<Guid> SwitchesOf(const std::set<MftBlock>& blocks) {
  std::set<Guid> switches;
  for (const MftBlock& block : blocks) switches.insert(block.node);
  return switches;
}

std::vector<PortId> PortsBetweenSwitches(const Fabric& fabric) {
  std::vector<PortId> ends;
  for (const Guid node : fabric.switches()) {
    const std::vector<Port>& ports = fabric.Find(node)->ports;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      if (!ports[number].LinkIsUp() || !fabric.RowOf(ports[number].peer->node)) continue;
      ends.push_back({node, static_cast<PortNum>(number)});
    }
  }
  return ends;
}

template <typename Item>
std::vector<Item> Without(const std::vector<Item>& items, const std::vector<Item>& others) {
  std::vector<Item> rest;
  std::ranges::set_difference(items, others, std::back_inserter(rest));
  return rest;
}

// Links that no entry and no tree uses add no turn, and need no search of the whole fabric.
bool MayCarryPackets(std::span<const SwitchLink> links, const LftChange& change,
                     const MulticastTrees& trees) {
  if (links.empty()) return false;
  const std::vector<PortId> ends = EndsOf(links);
  const auto has_branch = [&](const std::vector<PortId>& tree) {
    return Without(ends, tree) != ends;
  };
  return !change.unread.empty() || !LinksInUse(change.from, links).empty() ||
         !LinksInUse(change.to, links).empty() ||
         std::ranges::any_of(PortsOfTrees(trees), has_branch);
}

}  // namespace

// The steps that the plug-in calls.

std::set<Guid> Multicast::BeforeWave(const ToPlugin_Wave& wave, const LftChange& change) {
  plan_ = wave.has_multicast() ? Unpack(wave.multicast()) : std::nullopt;
  // A daemon of release 0.1 sends no trees, and its routes may have no safe one.
  const bool is_of_old_daemon = wave.position() == ToPlugin::Wave::POSITION_UNKNOWN && !plan_;
  if (is_of_old_daemon) accepts_loops_from_ = {};
  if (!plan_) {
    if (wave.has_multicast()) {
      subnet_.Warn("the daemon's multicast trees are malformed, and are ignored");
      has_daemon_ = false;
    }
    // A wave that repeats failed writes comes with no trees. It was verified with the trees of its
    // first try, which may have been replaced since.
    if (is_of_old_daemon || change.from == change.to) return {};
    return RemoveUplinks(MulticastTrees(trees_), {change, {}, MayAcceptLoops()});
  }
  has_daemon_ = true;
  if (change.unread.empty()) accepts_loops_from_ = kNever;
  if (!plan_->trees->switches.empty()) daemons_trees_ = plan_->trees;
  plan_->down = Without(plan_->down, EndsOf(change.unmapped_links));
  assumed_down_.insert(plan_->down.begin(), plan_->down.end());
  return RemoveUplinks(
      plan_->pauses ? MulticastTrees() : *plan_->trees,
      {change, plan_->down, !MayCarryPackets(change.unmapped_links, change, trees_)});
}

std::set<Guid> Multicast::AfterWave(const LftChange& change, bool all_written) {
  const std::optional<MulticastPlan> plan = std::exchange(plan_, std::nullopt);
  const bool has_changed = std::exchange(routes_, change.from) != change.from;
  // After a failure the map's routes may be long in coming, and multicast should not pause so long.
  if (plan ? plan->pauses && !all_written : !has_daemon_ && (has_changed || is_incomplete_)) {
    Fit(change);
  } else if (plan) {
    // The proof for a half-written wave is only that it adds no loop to those of links in Init.
    const bool is_verified =
        all_written && !MayCarryPackets(change.unmapped_links, change, *plan->trees);
    return AddUplinks(*plan->trees, {change, plan->down, is_verified});
  }
  return {};
}

void Multicast::OnTablesWritten(const LftChange& change, std::span<const SwitchLink> links) {
  // A switch that returns has whatever MFT it had, or was given meanwhile.
  const std::vector<Guid> present = subnet_.Switches();
  for (auto& [number, switches] : known_) {
    std::erase_if(switches, [&](Guid node) { return !std::ranges::binary_search(present, node); });
  }
  std::erase_if(unsent_,
                [&](MftBlock block) { return !std::ranges::binary_search(present, block.node); });
  const Routes old_routes = std::exchange(routes_, change.from);
  std::vector<SwitchLink> old_links = std::exchange(links_, {links.begin(), links.end()});
  if (old_links != links_) link_ends_ = EndsOf(links_);
  // A link that has failed and returned between two sweeps counts as new.
  std::erase_if(old_links,
                [&](const SwitchLink& link) { return assumed_down_.contains(link.first); });
  assumed_down_.clear();
  const bool has_same_routes = old_routes == routes_;
  const bool is_same = has_same_routes && old_links == links_;

  const bool adds_no_turn =
      has_same_routes && !MayCarryPackets(Without(links_, old_links), change, trees_);
  const Context context{change, {}, adds_no_turn};
  const bool was_complete = !is_incomplete_;
  const MulticastTrees wanted = trees_;
  WithholdAdditions(context);
  Flush(context, kMftTimeoutBeforeWave);
  if (was_complete && is_incomplete_) AddUplinks(wanted, context);
  if (!is_incomplete_) {
    if ((has_daemon_ || is_same) && IsSafe(trees_, context)) return;
    // Routes from another engine may have had no safe tree all along.
    const std::vector<SwitchLink> common = Without(old_links, Without(old_links, links_));
    if (MulticastClosesLoop({old_routes, old_routes}, common, PortsOfTrees(trees_))) {
      accepts_loops_from_ = {};
    }
  }
  Fit(change);
}

bool Multicast::WantsSweep() const {
  return is_incomplete_ && !links_.empty() &&
         (accepts_loops_from_ != kNever || !branches_.StaleBlocks(link_ends_).empty());
}

// The first block has the groups that every subnet uses. A block that this master has not used yet
// is left to OverwriteUnknownBlock().
void Multicast::OnUnknownSwitches(std::span<const Guid> switches,
                                  std::span<const SwitchLink> links) {
  CollectConfirmations();
  sent_.clear();
  for (const Guid node : switches) {
    branches_.AddUnknown({node, 0});
    for (const auto& [number, nodes] : known_) branches_.AddUnknown({node, number});
  }
  std::vector<SwitchLink> active;
  std::ranges::copy_if(links, std::back_inserter(active), &SwitchLink::is_active);
  std::ranges::sort(active);
  std::ranges::copy(Without(active, links_), std::back_inserter(links_));
  std::ranges::sort(links_);
  link_ends_ = EndsOf(links_);
  routes_ = {};  // So that the sweep checks the trees with these links.
}

void Multicast::Reset() {
  known_.clear();
  has_daemon_ = false;
  is_incomplete_ = true;
  accepts_loops_from_ = subnet_.Now() + kWaitForDaemonsTrees;
}

void Multicast::OnDaemonLost(const LftChange& change) {
  has_daemon_ = false;
  if (is_incomplete_) Fit(change);
}

// Changing the trees.

void Multicast::Fit(const LftChange& change) {
  Map map = subnet_.Cabling();
  const std::vector<PortId> held = Without(PortsBetweenSwitches(map.fabric), link_ends_);
  if (!held.empty()) map.fabric = WithoutLinks(map.fabric, held);
  map.routing.routes = change.from;
  ChosenTrees chosen = FitMulticastTrees(map, trees_);
  if (!chosen.is_safe && daemons_trees_) {
    chosen = FitMulticastTrees(std::move(map), *daemons_trees_);
  }
  if (!change.unread.empty()) {
    chosen.is_safe = false;
    accepts_loops_from_ = std::min(accepts_loops_from_, subnet_.Now() + kWaitForDaemonsTrees);
  }

  const bool accepts_loops = MayAcceptLoops();
  const Context context{change, {}, /*trusts_trees=*/accepts_loops};
  if (!chosen.is_safe) {
    subnet_.Warn(std::string("no multicast tree is known to be safe with the present routes: ") +
                 (accepts_loops ? "multicast can deadlock until the daemon replaces those routes"
                                : "groups may stay split until the daemon sends routes"));
  }
  const bool keeps = !chosen.is_safe && !accepts_loops;
  RemoveUplinks(keeps ? MulticastTrees(trees_) : chosen.trees, context);
  is_incomplete_ = true;
  if (!keeps) AddUplinks(chosen.trees, context);
  if (chosen.is_safe && !is_incomplete_) accepts_loops_from_ = kNever;
}

// Without multicast, IPoIB stops at once. So a tree that may deadlock is the lesser evil with
// routes that have never had a safe tree, or that cannot be read. A new master cannot tell such
// routes from a daemon's unfinished change, so it waits some time for a daemon.
bool Multicast::MayAcceptLoops() const { return subnet_.Now() >= accepts_loops_from_; }

// Removes each uplink that `next` lacks, unless its cable is down. Removes all if the rest is not
// safe. If even that is not enough, returns the switches whose stale ports are in the way.
std::set<Guid> Multicast::RemoveUplinks(const MulticastTrees& next, const Context& context) {
  WithholdAdditions(context);
  for (const MulticastTrees& kept : {CommonUplinks(trees_, next, context.down), MulticastTrees()}) {
    is_incomplete_ |= kept != trees_;
    SetTrees(kept);
    Flush(context, kMftTimeoutBeforeWave);
    if (IsSafe(trees_, context)) return {};
  }
  return SwitchesOf(StaleBlocks(context));
}

// The trees go on changing while a part of the fabric is cut off. When it is back, its switches
// must lose their old uplinks before any of them gets new ones.
void Multicast::WithholdAdditions(const Context& context) {
  CollectConfirmations();
  std::set<MftBlock> blocks = StaleBlocks(context);
  if (blocks.empty() || IsSafe(trees_, context)) return;
  blocks.insert(unsent_.begin(), unsent_.end());
  SetTrees(WithoutUplinksAt(trees_, SwitchesOf(blocks)));
  is_incomplete_ = true;
}

// Moves to the trees `next`, as far as that is safe. Returns the switches that were sent a removal
// and did not confirm it.
std::set<Guid> Multicast::AddUplinks(const MulticastTrees& next, const Context& context) {
  std::set<Guid> failed = Flush(context, kMftTimeout);
  is_incomplete_ = next.switches.empty();
  if (next == trees_ || IsSafe(next, context)) {
    SetTrees(next);
  } else {
    is_incomplete_ = true;
    // Only where no uplink is in use yet, since a removal would need another confirmation.
    const MulticastTrees rest = WithoutUplinksAt(next, SwitchesOf(StaleBlocks(context)));
    if (CommonUplinks(trees_, rest, context.down) == trees_ && IsSafe(rest, context))
      SetTrees(rest);
  }
  // Nothing waits for these writes. If one is lost, OpenSM's next sweep writes every MFT again.
  Send(context.change);
  return failed;
}

bool Multicast::IsSafe(const MulticastTrees& trees, const Context& context) const {
  if (context.trusts_trees && StaleBlocks(context).empty()) return true;
  if (!context.change.unread.empty() && trees != MulticastTrees()) return false;
  std::vector<SwitchLink> live = links_;
  std::erase_if(live, [&](const SwitchLink& link) {
    return std::ranges::binary_search(context.down, link.first);
  });
  return !MulticastClosesLoop({context.change.from, context.change.to}, live,
                              branches_.With(trees, LiveEnds(context)));
}

std::vector<PortId> Multicast::LiveEnds(const Context& context) const {
  return Without(link_ends_, context.down);
}

std::set<MftBlock> Multicast::StaleBlocks(const Context& context) const {
  if (!branches_.has_stale_ports()) return {};
  return branches_.StaleBlocks(LiveEnds(context));
}

// Building and writing the groups.

void Multicast::BuildGroup(Lid mlid) {
  std::vector<PortId> ports = PortsOf(mlid);
  if (ports.empty()) {
    ports_.erase(mlid);
    return;
  }
  OverwriteUnknownBlock(MftBlockOf(mlid));
  SetPorts(mlid, std::move(ports));
}

void Multicast::SetTrees(const MulticastTrees& trees) {
  if (trees == trees_) return;
  CollectConfirmations();
  sent_.clear();
  const MulticastTrees old = std::exchange(trees_, trees);
  branches_.SetTrees(trees_);
  std::array<bool, kMulticastTrees> is_same{};
  for (std::size_t i = 0; i < kMulticastTrees; ++i) {
    is_same[i] = old.switches == trees_.switches && old.trees[i] == trees_.trees[i];
  }
  for (const auto& [mlid, before] : ports_) {
    if (is_same[Raw(mlid) % kMulticastTrees]) continue;
    std::vector<PortId> ports = PortsOf(mlid);
    std::vector<PortId> differing;
    std::ranges::set_symmetric_difference(before, ports, std::back_inserter(differing));
    for (const PortId& port : differing) {
      subnet_.ClearGroup(mlid, port.node);
      unsent_.insert({port.node, MftBlockOf(mlid)});
    }
    if (!differing.empty()) SetPorts(mlid, std::move(ports));
  }
}

void Multicast::SetPorts(Lid mlid, std::vector<PortId> ports) {
  for (const PortId& port : ports) {
    subnet_.AddPort(mlid, port);
    if (std::ranges::binary_search(link_ends_, port)) branches_.Add(mlid, port);
  }
  ports_[mlid] = std::move(ports);
}

std::vector<PortId> Multicast::PortsOf(Lid mlid) const {
  return PortsOfGroup(trees_, mlid, subnet_.MembersOf(mlid), [&](PortId a, PortId b) {
    return std::ranges::binary_search(links_, SwitchLink{std::min(a, b), std::max(a, b), true});
  });
}

// Sends the blocks that have changed or are stale, and waits for the stale ones. Returns the
// switches that did not confirm theirs.
std::set<Guid> Multicast::Flush(const Context& context, std::chrono::milliseconds timeout) {
  std::set<MftBlock> stale = StaleBlocks(context);
  unsent_.insert(stale.begin(), stale.end());
  const std::set<MftBlock> sent = Send(context.change);
  std::erase_if(stale, [&](const MftBlock& block) { return !sent.contains(block); });
  const std::set<MftBlock> unconfirmed = subnet_.Await(stale, timeout);
  CollectConfirmations();
  return SwitchesOf(unconfirmed);
}

void Multicast::CollectConfirmations() {
  const std::set<MftBlock> sent = std::exchange(sent_, subnet_.Await(sent_, /*timeout=*/{}));
  for (const MftBlock& block : sent) {
    if (!sent_.contains(block)) branches_.Confirm(block);
  }
}

// Returns the blocks that were sent. Those of a switch with no path wait for a later call.
std::set<MftBlock> Multicast::Send(const LftChange& change) {
  const SwitchPaths* paths = change.paths;
  std::set<MftBlock> sent;
  std::erase_if(unsent_, [&](const MftBlock& block) {
    if (change.to_read.contains(block.node) || (paths && !paths->contains(block.node)))
      return false;
    if (!subnet_.WriteBlock(block, paths ? &paths->at(block.node).route : nullptr)) return false;
    if (subnet_.IsAboveTop(block)) subnet_.RequestMftUpdate();
    return sent.insert(block).second;
  });
  sent_.insert(sent.begin(), sent.end());
  return sent;
}

// OpenSM writes a block only to the switches that are in one of the block's groups. Any other
// switch would keep an earlier master's tree, which might form a loop with ours.
void Multicast::OverwriteUnknownBlock(int number) {
  std::vector<Guid> present = subnet_.Switches();
  for (const Guid node : Without(present, known_[number])) {
    subnet_.WriteBlock({node, number}, nullptr);
  }
  known_[number] = std::move(present);
}

}  // namespace mapperd::opensm
