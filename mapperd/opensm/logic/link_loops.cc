#include "mapperd/opensm/logic/link_loops.h"

#include <algorithm>
#include <bitset>
#include <map>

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

  ChannelGraph(const Routes& routes, std::span<const SwitchLink> links)
      : channel_at_(routes.switches.size() * kPortNumbers, kNone),
        leads_to_(2 * links.size()),
        turns_(2 * links.size()) {
    for (Channel channel = 0; channel < turns_.size(); ++channel) {
      const SwitchLink& link = links[channel / 2];
      const PortId from = channel % 2 == 0 ? link.first : link.second;
      const auto row = RowOf(routes, from.node);
      const auto next = RowOf(routes, (channel % 2 == 0 ? link.second : link.first).node);
      if (!row || !next) continue;
      channel_at_[*row * kPortNumbers + Raw(from.port)] = channel;
      leads_to_[channel] = *next;
    }
  }

  void Add(const Entries& entries) {
    for (std::size_t row = 0; row < entries.size(); ++row) {
      const Channel channel = channel_at_[row * kPortNumbers + Raw(entries[row])];
      if (channel != kNone) turns_[channel].set(Raw(entries[leads_to_[channel]]));
    }
  }

  // Returns the channel's successors one by one. `port` starts at 0.
  std::optional<Channel> Next(Channel channel, std::uint32_t& port) const {
    while (port < kPortNumbers) {
      const std::uint32_t exit = port++;
      if (!turns_[channel][exit]) continue;
      const Channel next = channel_at_[leads_to_[channel] * kPortNumbers + exit];
      if (next != kNone) return next;
    }
    return std::nullopt;
  }

 private:
  static constexpr Channel kNone = ~Channel{0};

  std::vector<Channel> channel_at_;    // By row and port.
  std::vector<std::size_t> leads_to_;  // For each channel, a row.
  std::vector<PortSet> turns_;         // For each channel, the ports by which its routes go on.
};

}  // namespace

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

std::vector<SwitchLink> LinksOnLoops(const Routes& routes, std::span<const SwitchLink> links) {
  using Channel = ChannelGraph::Channel;
  ChannelGraph graph(routes, links);
  for (const Column& column : routes.columns) graph.Add(*column);
  verify::StronglyConnectedComponents components(2 * links.size());
  const auto is_on_loop = [&](Channel channel) {
    components.Explore(channel,
                       [&](Channel from, std::uint32_t& port) { return graph.Next(from, port); });
    std::uint32_t port = 0;
    while (const std::optional<Channel> next = graph.Next(channel, port)) {
      if (components.Together(channel, *next)) return true;
    }
    return false;
  };
  std::vector<SwitchLink> on_loops;
  for (Channel channel = 0; channel < 2 * links.size(); channel += 2) {
    if (is_on_loop(channel) || is_on_loop(channel + 1)) on_loops.push_back(links[channel / 2]);
  }
  return on_loops;
}

}  // namespace mapperd::opensm
