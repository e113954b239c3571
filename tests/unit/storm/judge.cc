#include "tests/unit/storm/judge.h"

#include <set>

#include "core/verify/disturbance.h"

namespace mapperd::storm {
namespace {

// The turns that the LFTs and MFTs allow from one Active link between switches into the next. A
// cycle of turns is a credit loop.
class Turns {
 public:
  explicit Turns(const Hardware& hardware)
      : hardware_(hardware), channels_(hardware.devices().size()) {
    for (const Slot slot : hardware.switches()) {
      const Device& device = hardware.at(slot);
      channels_[slot].resize(device.cables.size());
      for (std::size_t number = 1; number < device.cables.size(); ++number) {
        const End end{slot, static_cast<PortNum>(number)};
        if (!hardware.IsActive(end)) continue;
        const Device& peer = hardware.at(device.cables[number]->slot);
        if (!peer.node.IsSwitch()) continue;
        Channel& channel = channels_[slot][number];
        channel.next_lft = &peer.lft;
        for (std::size_t group = 0; group < device.mft.size(); ++group) {
          if (device.mft[group][number]) channel.turns |= peer.mft[group];
        }
        channel.turns.reset(Raw(device.cables[number]->port));  // No copy goes back.
      }
      for (int number = 1; number <= device.lft.top; ++number) {
        const auto lid = static_cast<Lid>(number);
        const std::size_t exit = Raw(device.lft[lid]);
        if (exit >= channels_[slot].size()) continue;
        Channel& channel = channels_[slot][exit];
        if (channel.next_lft != nullptr) channel.turns[Raw((*channel.next_lft)[lid])] = true;
      }
    }
  }

  // Returns the exits of a cycle, or nothing.
  std::vector<End> FindCycle() {
    for (const Slot slot : hardware_.switches()) {
      for (std::size_t number = 1; number < channels_[slot].size(); ++number) {
        if (Visit({slot, static_cast<PortNum>(number)})) return stack_;
      }
    }
    return {};
  }

 private:
  struct Channel {
    const Lft* next_lft = nullptr;  // Null unless this is an Active link to a switch.
    PortMask turns;                 // The next switch's exits.
    bool is_visited = false;
    bool is_on_stack = false;
  };

  bool Visit(End end) {
    Channel& channel = channels_[end.slot][Raw(end.port)];
    if (channel.is_on_stack) {
      stack_.erase(stack_.begin(), std::ranges::find(stack_, end));
      return true;
    }
    if (channel.next_lft == nullptr || std::exchange(channel.is_visited, true)) return false;
    channel.is_on_stack = true;
    stack_.push_back(end);
    const Slot next = hardware_.PeerOf(end)->slot;
    for (std::size_t number = 1; number < channels_[next].size(); ++number) {
      if (channel.turns[number] && Visit({next, static_cast<PortNum>(number)})) return true;
    }
    stack_.pop_back();
    channel.is_on_stack = false;
    return false;
  }

  const Hardware& hardware_;
  std::vector<std::vector<Channel>> channels_;
  std::vector<End> stack_;
};

std::string NamesOf(const Hardware& hardware, std::span<const End> exits) {
  std::string names;
  for (const End exit : exits) names += (names.empty() ? "" : " -> ") + hardware.NameOf(exit);
  return names;
}

// The first LID, or else the first group, whose packets go from the exit `from` to the exit `to`.
std::string WhatTurns(const Hardware& hardware, End from, End to) {
  const Device& first = hardware.at(from.slot);
  const Device& second = hardware.at(to.slot);
  for (int number = 1; number <= first.lft.top; ++number) {
    const auto lid = static_cast<Lid>(number);
    if (first.lft[lid] == from.port && second.lft[lid] == to.port) {
      return fmt::format("LID {}", number);
    }
  }
  std::size_t group = 0;
  while (!first.mft[group][Raw(from.port)] || !second.mft[group][Raw(to.port)]) ++group;
  return fmt::format("group {}", group);
}

std::string DescribeCycle(const Hardware& hardware, std::span<const End> cycle) {
  std::string text;
  for (std::size_t i = 0; i < cycle.size(); ++i) {
    text += fmt::format("{} -({})-> ", hardware.NameOf(cycle[i]),
                        WhatTurns(hardware, cycle[i], cycle[(i + 1) % cycle.size()]));
  }
  return text + hardware.NameOf(cycle[0]);
}

// What `mapctl history` shows, which is the only use of the product's own judgement here.
std::uint64_t ExcessInHistory(const Map& before, const Map& after) {
  return Compare(before.fabric, before.routing.routes, after.fabric, after.routing.routes).excess;
}

}  // namespace

Judge::Judge(World& world, const Hardware& hardware, bool is_fat_tree)
    : world_(world),
      hardware_(hardware),
      levels_(hardware.devices().size(), -1),
      forbids_exceptions_(is_fat_tree),
      lfts_before_wave_(hardware.devices().size()),
      confirmed_lfts_(hardware.devices().size()) {
  for (const End host : hardware.hosts()) {
    hosts_by_leaf_[hardware.PeerOf(host)->slot].push_back(host);
  }
  std::vector<Slot> queue;
  for (const auto& [leaf, hosts] : hosts_by_leaf_) {
    levels_[leaf] = 0;
    queue.push_back(leaf);
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (const std::optional<End>& peer : hardware.at(queue[next]).cables) {
      if (!peer || !hardware.at(peer->slot).node.IsSwitch() || levels_[peer->slot] >= 0) continue;
      levels_[peer->slot] = levels_[queue[next]] + 1;
      queue.push_back(peer->slot);
    }
  }
}

// Following packets.

PortState Judge::MapView::StateAt(End end) const {
  const std::vector<PortState>& ports = states[end.slot];
  return Raw(end.port) < ports.size() ? ports[Raw(end.port)] : PortState::kDown;
}

Judge::MapView Judge::ViewOf(const MapPtr& map) const {
  MapView view{.map = map};
  view.rows.resize(hardware_.devices().size());
  view.states.resize(hardware_.devices().size());
  for (const Node& node : map->fabric.nodes()) {
    if (node.absent_since) continue;
    const Slot slot = *hardware_.SlotOf(node.guid);
    view.rows[slot] = map->fabric.RowOf(node.guid);
    for (const Port& port : node.ports) {
      view.states[slot].push_back(port.peer ? port.state : PortState::kDown);
    }
  }
  const Routes& routes = map->routing.routes;
  for (const EndPort& end : map->fabric.end_ports()) {
    const std::optional<std::size_t> column = routes.IndexOf({end.guid});
    if (!end.present || !column) continue;
    view.columns[{*hardware_.SlotOf(end.id.node), end.id.port}] = routes.columns[*column].get();
  }
  return view;
}

template <typename Entry, typename IsOpen>
Judge::Path Judge::Walk(Slot from, End to, const Entry& entry_at, const IsOpen& is_open) const {
  Path path;
  while (path.exits.size() <= hardware_.switches().size() && hardware_.at(from).node.IsSwitch()) {
    const End exit{from, entry_at(from)};
    path.exits.push_back(exit);
    const std::optional<End> peer = hardware_.PeerOf(exit);
    const bool passes = peer && is_open(exit);
    path.delivers = exit == to || (passes && *peer == to);
    if (path.delivers || !passes) break;
    from = peer->slot;
  }
  return path;
}

Judge::Path Judge::InTables(std::span<const Lft> lfts, Slot from, End to) const {
  const Lid lid = hardware_.port(to).lid;
  return Walk(
      from, to, [&](Slot slot) { return lfts[slot][lid]; },
      [&](End exit) { return hardware_.IsActive(exit); });
}

Judge::Path Judge::InSwitches(Slot from, End to) const {
  const Lid lid = hardware_.port(to).lid;
  return Walk(
      from, to, [&](Slot slot) { return hardware_.at(slot).lft[lid]; },
      [&](End exit) { return hardware_.IsActive(exit); });
}

// Follows the entries of `routes`, over the links that are at least in the state `least` in
// `links`.
Judge::Path Judge::InMap(const MapView& routes, const MapView& links, PortState least, Slot from,
                         End to) const {
  const auto column = routes.columns.find(to);
  if (column == routes.columns.end()) return {};
  return Walk(
      from, to,
      [&](Slot slot) {
        return routes.rows[slot] ? (*column->second)[*routes.rows[slot]] : kNoRoute;
      },
      [&](End exit) { return links.StateAt(exit) >= least; });
}

bool Judge::HasActiveHost(Slot leaf, End except) const {
  return std::ranges::any_of(hosts_by_leaf_.at(leaf),
                             [&](End host) { return host != except && hardware_.IsActive(host); });
}

std::string Judge::Describe(Slot from, End to, const Path& before, const Path& after) const {
  return fmt::format("the route from {} to {} was [{}], and is [{}]", hardware_.NameOf(from),
                     hardware_.NameOf(to), NamesOf(hardware_, before.exits),
                     NamesOf(hardware_, after.exits));
}

// The switches, at every step.

void Judge::CheckForLoops() {
  const std::vector<End> cycle = Turns(hardware_).FindCycle();
  if (cycle.empty()) return;
  for (const Slot from : hardware_.switches()) {
    for (int number = 1; number <= hardware_.at(from).lft.top; ++number) {
      const Path path = Walk(
          from, End{hardware_.devices().size()},
          [&](Slot slot) { return hardware_.at(slot).lft[static_cast<Lid>(number)]; },
          [&](End exit) { return hardware_.IsActive(exit); });
      if (path.exits.size() <= hardware_.switches().size()) continue;
      return world_.Break(
          Violation::kForwardingLoop,
          fmt::format("a forwarding loop for LID {}: {}", number, NamesOf(hardware_, path.exits)));
    }
  }
  world_.Break(Violation::kCreditLoop, "a credit loop: " + DescribeCycle(hardware_, cycle));
}

void Judge::OnLftChanged(Slot slot, const Lft& before) {
  const Device& device = hardware_.at(slot);
  const auto is_active = [](const Port& port) { return port.state == PortState::kActive; };
  if (std::ranges::none_of(std::span(device.node.ports).subspan(1), is_active)) return;
  world_.Count("blocks that changed a live table");
  CheckForLoops();
  for (const End to : hardware_.hosts()) {
    const Lid lid = hardware_.port(to).lid;
    if (!hardware_.IsActive(to) || before[lid] == device.lft[lid]) continue;
    for (const auto& [from, hosts] : hosts_by_leaf_) {
      if (!HasActiveHost(from, to)) continue;
      const Path old = Walk(
          from, to, [&](Slot at) { return (at == slot ? before : hardware_.at(at).lft)[lid]; },
          [&](End exit) { return hardware_.IsActive(exit); });
      if (!old.delivers) continue;
      if (const Path now = InSwitches(from, to); now != old) CheckChange(from, to, old, now);
    }
  }
}

// A block has changed the working route `before`.
void Judge::CheckChange(Slot from, End to, const Path& before, const Path& after) {
  const MapView& map = written_map_;
  const auto seems_down = [&](End exit) {
    return map.rows[exit.slot] && map.StateAt(exit) == PortState::kDown;
  };
  const auto enters_seemingly_down = [&](End exit) { return seems_down(*hardware_.PeerOf(exit)); };
  const auto is_known_to_work = [&](const Path& path) {
    return path.delivers && std::ranges::none_of(path.exits, seems_down) &&
           std::ranges::none_of(path.exits, enters_seemingly_down);
  };
  if (!is_known_to_work(before) || !is_known_to_work(InTables(lfts_before_wave_, from, to))) return;
  const Path confirmed = InTables(confirmed_lfts_, from, to);
  if (!confirmed.delivers) return;
  if (after.delivers) {
    if (before != confirmed || before != InMap(map, map, PortState::kInit, from, to)) return;
    return world_.Break(Violation::kWorkingRouteMoved,
                        "a write left the map's route: " + Describe(from, to, before, after));
  }
  const End last = after.exits.back();
  if (hardware_.PeerOf(last) && hardware_.port(last).state < map.StateAt(last)) return;
  if (may_pause_ && last.port == kNoRoute) return world_.Count("routes paused, and counted");
  world_.Break(Violation::kDropped, "a write drops packets: " + Describe(from, to, before, after));
}

void Judge::OnWave(const MapPtr& map, bool may_pause) {
  if (map != written_map_.map) written_map_ = ViewOf(map);
  may_pause_ = may_pause;
  for (const Slot slot : hardware_.switches()) lfts_before_wave_[slot] = hardware_.at(slot).lft;
}

void Judge::OnWaveConfirmed(std::span<const Guid> switches) {
  for (const Guid node : switches) {
    const Slot slot = *hardware_.SlotOf(node);
    lfts_before_wave_[slot] = confirmed_lfts_[slot] = hardware_.at(slot).lft;
  }
}

// The maps.

void Judge::OnRepair(const MapPtr& base, const MapPtr& map) {
  if (first_routes_.empty()) return;
  const MapView next = ViewOf(map);
  forbids_exceptions_ = forbids_exceptions_ && HasUpDownPaths(next);
  if (base->routing.routes != map->routing.routes) CheckMoves(ViewOf(base), next);
}

void Judge::OnMap(const MapPtr& map) {
  const MapView view = ViewOf(map);
  for (const auto& [to, column] : view.columns) {
    for (const Slot from : hardware_.switches()) {
      if (!view.rows[from]) continue;
      const Path path = InMap(view, view, PortState::kInit, from, to);
      if (path.delivers) continue;
      return world_.Break(Violation::kUnreachable,
                          fmt::format("in epoch {}, the route from {} to {} ends at [{}]",
                                      Raw(view.map->epoch), hardware_.NameOf(from),
                                      hardware_.NameOf(to), NamesOf(hardware_, path.exits)));
    }
  }
}

bool Judge::HasSameSwitchLinks(const MapView& a, const MapView& b) const {
  return std::ranges::equal(a.map->fabric.switches(), b.map->fabric.switches()) &&
         std::ranges::all_of(hardware_.switch_cables(),
                             [&](End cable) { return a.StateAt(cable) == b.StateAt(cable); });
}

void Judge::CheckMoves(const MapView& last, const MapView& next) {
  const bool has_same_links = HasSameSwitchLinks(last, next);
  if (has_same_links && last.map->holds != next.map->holds) return;  // Routes go home.
  if (has_same_links &&
      last.map->routing.routes.destinations == next.map->routing.routes.destinations) {
    return world_.Break(Violation::kRebootDisturbs,
                        fmt::format("epoch {} changes routes, though no cable between switches has "
                                    "changed",
                                    Raw(next.map->epoch)));
  }
  const auto is_present = [&](End host) {
    return last.StateAt(host) == PortState::kActive && next.StateAt(host) == PortState::kActive;
  };
  for (const End to : hardware_.hosts()) {
    for (const auto& [from, hosts] : hosts_by_leaf_) {
      const auto sends = [&](End host) { return host != to && is_present(host); };
      if (!is_present(to) || std::ranges::none_of(hosts, sends)) continue;
      const Path before = InMap(last, next, PortState::kActive, from, to);
      if (!before.delivers || !InMap(last, last, PortState::kActive, from, to).delivers) continue;
      const Path after = InMap(next, next, PortState::kInit, from, to);
      if (after == before) continue;
      const auto first = first_routes_.find({from, to});
      if (first != first_routes_.end() && after == first->second) continue;
      if (!forbids_exceptions_ && ExcessInHistory(*last.map, *next.map) > 0) {
        return world_.Count("repairs that moved working routes, and counted them");
      }
      return world_.Break(Violation::kWorkingRouteMoved,
                          fmt::format("epoch {} moves a working route: {}", Raw(next.map->epoch),
                                      Describe(from, to, before, after)));
    }
  }
}

// Whether each two leaves of the map have a common ancestor over Active links.
bool Judge::HasUpDownPaths(const MapView& view) const {
  std::vector<std::set<Slot>> ancestors;
  for (const auto& [leaf, hosts] : hosts_by_leaf_) {
    if (!view.rows[leaf]) continue;
    std::vector<Slot> above = {leaf};
    for (std::size_t next = 0; next < above.size(); ++next) {
      const Slot slot = above[next];
      for (std::size_t number = 1; number < view.states[slot].size(); ++number) {
        if (view.states[slot][number] != PortState::kActive) continue;
        const Slot peer = hardware_.at(slot).cables[number]->slot;
        if (levels_[peer] > levels_[slot]) above.push_back(peer);
      }
    }
    for (const std::set<Slot>& others : ancestors) {
      if (std::ranges::none_of(above, [&](Slot slot) { return others.contains(slot); }))
        return false;
    }
    ancestors.emplace_back(above.begin(), above.end());
  }
  return true;
}

// A fabric at rest.

void Judge::CheckSettled(const MapPtr& map) {
  const MapView view = ViewOf(map);
  for (const auto& [to, column] : view.columns) {
    for (const Slot from : hardware_.switches()) {
      if (!view.rows[from]) continue;
      const Path mapped = InMap(view, view, PortState::kInit, from, to);
      const Path path = InSwitches(from, to);
      if (path.delivers && path == mapped) continue;
      return world_.Break(Violation::kRepairUndone, "the map is called installed, but in the map " +
                                                        Describe(from, to, mapped, path));
    }
  }
  CheckGroupsDeliver(view);
}

// Floods each group from its first member and from its last.
void Judge::CheckGroupsDeliver(const MapView& view) {
  std::set<End> members;
  for (const End host : hardware_.hosts()) {
    const EndPort* end = view.map->fabric.FindEndPort(hardware_.port(host).guid);
    if (end != nullptr && end->present && end->role == EndPort::Role::kHost) members.insert(host);
  }
  for (std::size_t group = 0; group < kMulticastTrees && members.size() > 1; ++group) {
    for (const End source : {*members.begin(), *members.rbegin()}) {
      std::set<End> reached = {source};
      for (std::vector<End> arrivals = {*hardware_.PeerOf(source)}; !arrivals.empty();) {
        const End in = arrivals.back();
        arrivals.pop_back();
        const Device& device = hardware_.at(in.slot);
        if (!device.node.IsSwitch()) reached.insert(in);
        for (std::size_t number = 1; number < device.cables.size(); ++number) {
          const End exit{in.slot, static_cast<PortNum>(number)};
          if (!device.mft[group][number] || exit == in || !hardware_.IsActive(exit)) continue;
          arrivals.push_back(*hardware_.PeerOf(exit));
        }
      }
      if (reached == members) continue;
      return world_.Break(Violation::kRepairUndone,
                          fmt::format("multicast group {} reaches {} of {} hosts from {}", group,
                                      reached.size(), members.size(), hardware_.NameOf(source)));
    }
  }
}

void Judge::RememberFirstRoutes() {
  for (const auto& [from, hosts] : hosts_by_leaf_) {
    for (const End to : hardware_.hosts()) first_routes_[{from, to}] = InSwitches(from, to);
  }
}

std::uint64_t Judge::RoutesAwayFromHome() const {
  return std::ranges::count_if(first_routes_, [&](const auto& entry) {
    return InSwitches(entry.first.first, entry.first.second) != entry.second;
  });
}

}  // namespace mapperd::storm
