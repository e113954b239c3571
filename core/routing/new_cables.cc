#include "core/routing/new_cables.h"

#include "core/routing/fat_tree.h"
#include "core/routing/routing_context.h"

namespace mapperd {
namespace {

using namespace routing;

// The columns that gain most move first, in passes with a falling threshold. More passes choose
// better. Repairs wait meanwhile, so all the passes together visit only about this many entries.
constexpr std::size_t kEntriesToVisit = 20'000'000;
constexpr std::size_t kMaxPasses = 16;

// A new switch starts at the end of the up/down order, where no route may pass through it. Moves
// `row` ahead of the switches that it should serve, but not ahead of its earliest neighbour.
// Returns whether it has moved.
bool PlaceForTransit(const Graph& graph, const std::vector<int>& tiers, Row row,
                     UpDownOrder& order) {
  std::vector<bool> is_neighbour(graph.rows());
  for (const Channel channel : graph.Cables(row)) {
    if (graph.usability(channel) == Usability::kGood) is_neighbour[graph.To(channel)] = true;
  }
  const auto neighbour = [&](Row other) -> bool { return is_neighbour[other]; };
  const auto place = std::ranges::find(order, row);
  const auto earliest = std::find_if(order.begin(), place, neighbour);
  if (earliest == place || (tiers.empty() && std::any_of(place, order.end(), neighbour))) {
    return false;
  }
  const auto served = std::find_if(earliest + 1, place, [&](Row other) {
    return neighbour(other) && (tiers.empty() || tiers[other] < tiers[row]);
  });
  if (served == place) return false;
  std::rotate(served, place, place + 1);
  return true;
}

// Places each switch that has a new cable and no hosts. In a new plane of a fat tree, the place of
// one tier depends on that of the next, so this takes several rounds.
UpDownOrder PlacedForTransit(const Graph& graph, std::span<const Channel> channels,
                             const UpDownOrder& old_order) {
  constexpr int kMaxRounds = 4;
  const std::vector<int> tiers = Tiers(graph);
  std::vector<bool> is_end(graph.rows());
  for (const Channel channel : channels) is_end[graph.From(channel)] = true;
  UpDownOrder order = RepairOrder(graph, old_order);
  bool has_moved = true;
  for (int round = 0; has_moved && round < kMaxRounds; ++round) {
    has_moved = false;
    for (const Row row : UpDownOrder(order)) {
      if (is_end[row] && graph.Hosts(row) == 0) {
        has_moved |= PlaceForTransit(graph, tiers, row, order);
      }
    }
  }
  return RepairOrder(graph, order);
}

// Moves routes by load. As in spread.cc, flows to one host do not compete with each other.
class NewCableSpreader {
 public:
  // Each new turn must be legal under both sets of ranks, since the route becomes a home too.
  NewCableSpreader(const Graph& graph, std::vector<Channel> channels, Ranks ranks, Ranks home_ranks)
      : graph_(graph),
        channels_(std::move(channels)),
        ranks_{std::move(ranks), std::move(home_ranks)},
        reachability_(graph),
        load_(graph.channels()) {}

  void CountLoad(const Entries& entries, Target target) { AddLoad(FlowsOf(entries, target), 1); }

  // Returns what the column would gain from the new cables. Changes the column if that is more than
  // `threshold`.
  std::int64_t Improve(Column& column, Target target, std::int64_t threshold) {
    Flows flows = FlowsOf(*column, target);
    AddLoad(flows, -1);
    Entries entries = *column;
    MoveOntoNewCables(entries, target);
    std::int64_t gain = 0;
    if (!SameEntries(entries, *column)) {
      Flows moved = FlowsOf(entries, target);
      gain = CostOf(flows) - CostOf(moved);
      if (gain > threshold) {
        flows = std::move(moved);
        column = MakeColumn(std::move(entries));
      }
    }
    AddLoad(flows, 1);
    return gain;
  }

 private:
  using Flows = std::vector<std::pair<Channel, std::int64_t>>;
  struct Path {
    std::uint32_t hops = 0;
    std::int64_t cost = 0;
  };

  Flows FlowsOf(const Entries& entries, Target target) {
    reachability_.Compute(entries, target,
                          [&](Row, Channel channel) { return graph_.IsUp(channel); });
    std::vector<std::int64_t> arriving(graph_.rows());
    Flows flows;
    for (std::size_t i = reachability_.reaching().size(); i-- > 1;) {
      const Row row = reachability_.reaching()[i];
      const Channel channel = graph_.At(row, entries[row]);
      const std::int64_t count = arriving[row] + graph_.Hosts(row);
      arriving[graph_.To(channel)] += count;
      if (count > 0) flows.emplace_back(channel, count);
    }
    return flows;
  }

  void AddLoad(const Flows& flows, std::int64_t sign) {
    for (const auto& [channel, count] : flows) {
      load_[channel] += sign * count * graph_.Weight(channel);
    }
  }

  std::int64_t CostOf(Channel channel) const { return load_[channel] + graph_.Weight(channel); }
  std::int64_t CostOf(const Flows& flows) const {
    std::int64_t cost = 0;
    for (const auto& [channel, count] : flows) cost += count * CostOf(channel);
    return cost;
  }

  // The path that starts with `channel`. Empty unless it reaches the target over good links.
  std::optional<Path> Follow(const Entries& entries, Target target, Channel channel) const {
    for (Path path; graph_.usability(channel) == Usability::kGood && path.hops < graph_.rows();) {
      ++path.hops;
      path.cost += CostOf(channel);
      const Row next = graph_.To(channel);
      if (next == target.row) return path;
      channel = graph_.At(next, entries[next]);
    }
    return std::nullopt;
  }

  // Whether the turns into `channel` and out of it would all be legal.
  bool MayTake(const Entries& entries, Channel channel) const {
    return std::ranges::all_of(ranks_, [&](const Ranks& ranks) {
      if (ranks.of[channel] > RankAt(graph_, ranks, entries, graph_.To(channel))) return false;
      return std::ranges::none_of(graph_.Cables(graph_.From(channel)), [&](Channel out) {
        const Channel in = graph_.Back(out);
        return graph_.IsUp(in) && graph_.At(graph_.To(out), entries[graph_.To(out)]) == in &&
               ranks.of[in] > ranks.of[channel];
      });
    });
  }

  // Works outward from the new cables. Only a switch whose route crosses a new cable is offered to
  // its neighbours as their next hop.
  void MoveOntoNewCables(Entries& entries, Target target) const {
    std::vector<Row> crossing;
    std::vector<bool> crosses(graph_.rows());
    const auto offer = [&](Channel channel) {
      const Row row = graph_.From(channel);
      const Channel present = graph_.At(row, entries[row]);
      if (row == target.row) return;
      if (channel != present) {
        const std::optional<Path> old = Follow(entries, target, present);
        const std::optional<Path> offered = Follow(entries, target, channel);
        if (!old || !offered || offered->hops > old->hops || offered->cost >= old->cost ||
            !MayTake(entries, channel)) {
          return;
        }
        entries[row] = graph_.PortOf(row, channel);
      }
      if (!crosses[row]) crossing.push_back(row);
      crosses[row] = true;
    };
    for (const Channel channel : channels_) offer(channel);
    for (std::size_t done = 0; done < crossing.size();) {
      for (const Channel out : graph_.Cables(crossing[done++])) offer(graph_.Back(out));
    }
  }

  const Graph& graph_;
  const std::vector<Channel> channels_;
  const std::array<Ranks, 2> ranks_;
  Reachability reachability_;
  std::vector<std::int64_t> load_;  // By channel: flows times Graph::Weight().
};

// Both directions of those of `cables` that are good.
std::vector<Channel> GoodChannelsOf(const RoutingContext& context, const std::set<PortId>& cables) {
  std::vector<Channel> channels;
  for (const PortId& end : cables) {
    const std::optional<Row> row = context.fabric.RowOf(end.node);
    if (!row) continue;
    const Channel channel = context.graph.At(*row, end.port);
    if (context.graph.usability(channel) != Usability::kGood) continue;
    channels.push_back(channel);
    channels.push_back(context.graph.Back(channel));
  }
  return channels;
}

// Lets the columns listed in `movable` take the new cables. Returns whether any has.
bool SpreadColumns(const RoutingContext& context, std::vector<Channel> channels,
                   std::span<const std::uint32_t> movable, RoutingState& state) {
  const Graph& graph = context.graph;
  Ranks ranks = RanksOf(graph, state.order);
  if (state.fit != Routing::Fit::kUpDown) {
    ranks = RanksAllowing(ranks, TurnSet(graph, state.columns));
  }
  Ranks home_ranks = state.home_order == state.order ? ranks : RanksOf(graph, state.home_order);
  NewCableSpreader spreader(graph, std::move(channels), std::move(ranks), std::move(home_ranks));
  for (std::size_t i = 0; i < state.columns.size(); ++i) {
    if (context.targets[i].is_host) spreader.CountLoad(*state.columns[i], context.targets[i]);
  }

  std::vector<std::int64_t> gains(state.columns.size());
  for (const std::uint32_t i : movable) {
    gains[i] = spreader.Improve(state.columns[i], context.targets[i],
                                std::numeric_limits<std::int64_t>::max());
  }
  const std::int64_t best = std::ranges::max(gains);
  const auto passes = static_cast<std::int64_t>(
      std::clamp<std::size_t>(kEntriesToVisit / (gains.size() * graph.rows()), 2, kMaxPasses));
  for (std::int64_t pass = passes; pass-- > 0;) {
    const std::int64_t threshold = best * pass / passes;
    for (const std::uint32_t i : movable) {
      if (gains[i] <= threshold) continue;
      gains[i] = spreader.Improve(state.columns[i], context.targets[i], threshold);
    }
  }
  return best > 0;
}

}  // namespace

Routing SpreadOntoCables(const Map& map, const std::set<PortId>& cables) {
  const RoutingContext context(map);
  std::vector<Channel> channels = GoodChannelsOf(context, cables);
  if (channels.empty()) return map.routing;
  RoutingState state = context.StateOf(map.routing);
  std::vector<std::uint32_t> at_home = Indices(state.columns.size());
  std::erase_if(at_home,
                [&](std::uint32_t i) { return !SameColumn(state.columns[i], state.homes[i]); });

  state.home_order = PlacedForTransit(context.graph, channels, state.home_order);
  RoutingState placed = state;
  placed.order = PlacedForTransit(context.graph, channels, state.order);
  if (placed.order != state.order) {
    state = context.Repairer().RepairKeepingRoutes(placed).value_or(state);
  }

  std::vector<std::uint32_t> movable = at_home;
  std::erase_if(movable, [&](std::uint32_t i) { return !context.targets[i].is_host; });
  if (!SpreadColumns(context, std::move(channels), movable, state)) return map.routing;
  for (const std::uint32_t i : at_home) state.homes[i] = state.columns[i];
  return context.RoutingOf(std::move(state));
}

}  // namespace mapperd
