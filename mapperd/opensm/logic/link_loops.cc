#include "mapperd/opensm/logic/link_loops.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <set>

#include "core/verify/components.h"
#include "mapperd/opensm/logic/blocks.h"

namespace mapperd::opensm {
namespace {

constexpr std::size_t kPortNumbers = 256;
using PortSet = std::bitset<kPortNumbers>;

// The channel dependency graph. Link i has the channels 2i, which leaves its first end, and 2i + 1.
class ChannelGraph {
 public:
  using Channel = verify::StronglyConnectedComponents::Vertex;

  ChannelGraph(const PossibleLfts& lfts, std::span<const SwitchLink> links)
      : turns_(2 * links.size()), multicast_turns_(2 * links.size()) {
    std::set<Guid> nodes(lfts.to.switches.begin(), lfts.to.switches.end());
    for (const SwitchLink& link : links) nodes.insert({link.first.node, link.second.node});
    switches_.assign(nodes.begin(), nodes.end());
    channel_at_.assign(switches_.size() * kPortNumbers, kNone);
    for (const SwitchLink& link : links) {
      AddChannel(link.first, link.second, lfts.unread);
      AddChannel(link.second, link.first, lfts.unread);
    }
    const Routes before = Align(lfts.from, switches_, lfts.to.destinations);
    const Routes after = Align(lfts.to, switches_, lfts.to.destinations);
    for (std::size_t i = 0; i < after.columns.size(); ++i) {
      const Entries& old = *before.columns[i];
      const Entries& next = *after.columns[i];
      AddTurns(next, next);
      if (SameColumn(before.columns[i], after.columns[i])) continue;
      AddTurns(old, old);
      AddTurns(old, next);
      AddTurns(next, old);
    }
  }

  // A switch copies a packet to each of its ports in the tree but the one by which it came. That
  // port need not be in the tree.
  void AddMulticast(std::span<const PortId> tree) {
    std::vector<PortSet> ports(switches_.size());
    std::vector<Channel> channels;
    for (const PortId& port : tree) {
      if (!std::ranges::binary_search(switches_, port.node)) continue;
      ports[IndexOf(port.node)].set(Raw(port.port));
      channels.push_back(channel_at_[IndexOf(port.node) * kPortNumbers + Raw(port.port)]);
    }
    for (const Channel channel : channels) {
      if (channel == kNone) continue;
      const PortSet exits = PortSet(ports[leads_to_[channel]]).reset(Raw(enters_by_[channel]));
      turns_[channel] |= exits;
      multicast_turns_[channel] |= exits;
    }
  }

  // For each channel, whether it lies on a loop.
  std::vector<bool> OnLoops() const { return OnLoops(turns_); }
  bool HasMulticastTurnOnLoop() const {
    return std::ranges::count(OnLoops(multicast_turns_), true) > 0;
  }

 private:
  static constexpr Channel kNone = ~Channel{0};

  std::size_t IndexOf(Guid node) const {
    return std::ranges::lower_bound(switches_, node) - switches_.begin();
  }

  void AddChannel(PortId from, PortId to, std::span<const Guid> unread) {
    const auto channel = static_cast<Channel>(leads_to_.size());
    channel_at_[IndexOf(from.node) * kPortNumbers + Raw(from.port)] = channel;
    leads_to_.push_back(IndexOf(to.node));
    enters_by_.push_back(to.port);
    if (std::ranges::count(unread, from.node) + std::ranges::count(unread, to.node) > 0) {
      turns_[channel].set().reset(Raw(to.port));
    }
  }

  // Adds the turns from each of `entries` into the entry that `next` has at the next switch.
  void AddTurns(const Entries& entries, const Entries& next) {
    for (std::size_t row = 0; row < entries.size(); ++row) {
      const Channel channel = channel_at_[row * kPortNumbers + Raw(entries[row])];
      if (channel != kNone) turns_[channel].set(Raw(next[leads_to_[channel]]));
    }
  }

  // For each channel, whether one of its turns in `some` lies on a loop.
  std::vector<bool> OnLoops(std::span<const PortSet> some) const {
    verify::StronglyConnectedComponents components(turns_.size());
    std::vector<bool> on_loop(turns_.size());
    for (Channel channel = 0; channel < turns_.size(); ++channel) {
      components.Explore(
          channel, [&](Channel from, std::uint32_t& port) { return Next(turns_, from, port); });
      std::uint32_t port = 0;
      while (const std::optional<Channel> next = Next(some, channel, port)) {
        if (components.Together(channel, *next)) on_loop[channel] = true;
      }
    }
    return on_loop;
  }

  // Returns the channel's successors by `turns`, one by one. `port` starts at 0.
  std::optional<Channel> Next(std::span<const PortSet> turns, Channel channel,
                              std::uint32_t& port) const {
    while (port < kPortNumbers) {
      const std::uint32_t exit = port++;
      if (!turns[channel][exit]) continue;
      const Channel next = channel_at_[leads_to_[channel] * kPortNumbers + exit];
      if (next != kNone) return next;
    }
    return std::nullopt;
  }

  std::vector<Guid> switches_;            // Ascending. They are the rows.
  std::vector<Channel> channel_at_;       // By row and port.
  std::vector<std::size_t> leads_to_;     // For each channel, a row.
  std::vector<PortNum> enters_by_;        // For each channel, a port of that row.
  std::vector<PortSet> turns_;            // For each channel, the ports by which its packets go on.
  std::vector<PortSet> multicast_turns_;  // Those of them that multicast takes.
};

}  // namespace

std::vector<PortId> EndsOf(std::span<const SwitchLink> links) {
  std::vector<PortId> ends;
  for (const SwitchLink& link : links) ends.insert(ends.end(), {link.first, link.second});
  std::ranges::sort(ends);
  return ends;
}

std::vector<SwitchLink> LinksInUse(const Routes& routes, std::span<const SwitchLink> links) {
  std::map<Guid, PortSet> used;
  for (const SwitchLink& link : links) {
    used.try_emplace(link.first.node);
    used.try_emplace(link.second.node);
  }
  std::vector<std::pair<std::size_t, PortSet*>> rows;
  for (auto& [node, ports] : used) {
    if (const auto row = RowOf(routes, node)) rows.emplace_back(*row, &ports);
  }
  for (const Column& column : routes.columns) {
    for (const auto& [row, ports] : rows) ports->set(Raw((*column)[row]));
  }
  std::vector<SwitchLink> in_use;
  for (const SwitchLink& link : links) {
    const auto is_used = [&](PortId end) { return used[end.node].test(Raw(end.port)); };
    if (is_used(link.first) || is_used(link.second)) in_use.push_back(link);
  }
  return in_use;
}

std::vector<SwitchLink> LinksOnLoops(const PossibleLfts& lfts, std::span<const SwitchLink> links) {
  const std::vector<bool> is_on_loop = ChannelGraph(lfts, links).OnLoops();
  std::vector<SwitchLink> on_loops;
  for (std::size_t i = 0; i < links.size(); ++i) {
    if (is_on_loop[2 * i] || is_on_loop[2 * i + 1]) on_loops.push_back(links[i]);
  }
  return on_loops;
}

bool MulticastClosesLoop(const PossibleLfts& lfts, std::span<const SwitchLink> links,
                         const PortsByTree& trees) {
  if (std::ranges::all_of(trees, &std::vector<PortId>::empty)) return false;
  ChannelGraph graph(lfts, links);
  for (const std::vector<PortId>& tree : trees) graph.AddMulticast(tree);
  return graph.HasMulticastTurnOnLoop();
}

}  // namespace mapperd::opensm
