#include "core/routing/spread.h"

namespace mapperd::routing {
namespace {

// Splits the columns into runs that end on one switch.
std::vector<std::span<HostColumn>> ByLeaf(std::span<HostColumn> columns) {
  std::vector<std::span<HostColumn>> leaves;
  for (std::size_t first = 0, i = 1; i <= columns.size(); ++i) {
    if (i < columns.size() && columns[i].target.row == columns[first].target.row) continue;
    leaves.push_back(columns.subspan(first, i - first));
    first = i;
  }
  return leaves;
}

// Routes columns by load. Flows to one host do not compete, since in a permutation each host
// receives one flow. So a route's cost is the load of other destinations on its links, and all
// sources converge on the same lightly loaded path down.
class Spreader {
 public:
  Spreader(const Graph& graph, const Ranks& ranks, const IntactTree* tree)
      : graph_(graph),
        ranks_(ranks),
        tree_(tree),
        choices_(graph, ranks),
        load_(graph.channels()),
        paths_(graph.rows()),
        flows_(graph.rows()) {}

  void SetTarget(Row target) { choices_.SetTarget(target); }

  // Adds the column's flows to the links' load, or with a negative `sign` removes them.
  void AddLoad(const HostColumn& column, std::int64_t sign) {
    const std::span<const Row> rows = choices_.nearest_first();
    for (const Row row : rows) flows_[row] = graph_.Hosts(row);
    for (std::size_t i = rows.size(); --i > 0;) {
      const Channel channel = graph_.At(rows[i], column.entries[rows[i]]);
      load_[channel] += sign * flows_[rows[i]] * graph_.Weight(channel);
      flows_[graph_.To(channel)] += flows_[rows[i]];
    }
  }

  // Computes the column's entries again. Returns whether any host's flow leaves the D-mod-k route.
  bool Choose(HostColumn& column) {
    if (tree_) tree_->ToDigits(column.index, digits_);
    column.entries.resize(graph_.rows(), kNoRoute);
    column.entries[column.target.row] = column.target.port;
    paths_[column.target.row] = {};
    bool displaced = false;
    for (const Row row : choices_.nearest_first().subspan(1)) {
      Channel channel = tree_ ? tree_->Preferred(row, choices_.At(row), digits_) : kNoChannel;
      const bool on_tree =
          channel != kNoChannel && choices_.Contains(row, channel) && IsLegal(channel);
      if (!on_tree) channel = Cheapest(row, column.index);
      const RemainingPath& next = paths_[graph_.To(channel)];
      paths_[row] = {Cost(channel), ranks_.of[channel], next.displaced || !on_tree};
      displaced |= paths_[row].displaced && graph_.Hosts(row) > 0;
      column.entries[row] = graph_.PortOf(row, channel);
    }
    return displaced;
  }

 private:
  // The route from one switch to the target.
  struct RemainingPath {
    std::int64_t cost = 0;
    Rank rank = kAnyTurn;
    bool displaced = false;
  };

  bool IsLegal(Channel channel) const {
    return ranks_.of[channel] <= paths_[graph_.To(channel)].rank;
  }
  std::int64_t Cost(Channel channel) const {
    return load_[channel] + graph_.Weight(channel) + paths_[graph_.To(channel)].cost;
  }
  Channel Cheapest(Row row, std::uint32_t index) const {
    const std::span<const Channel> choices = choices_.At(row);
    Channel best = kNoChannel;
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    // Each host starts at a different next hop, so that switches with no load spread their entries
    // too.
    for (std::size_t n = 0, i = index % choices.size(); n < choices.size(); ++n) {
      const Channel channel = choices[i];
      if (++i == choices.size()) i = 0;
      if (Cost(channel) >= least || !IsLegal(channel)) continue;
      best = channel;
      least = Cost(channel);
    }
    return best;
  }

  const Graph& graph_;
  const Ranks& ranks_;
  const IntactTree* tree_;
  ShortestPaths choices_;
  IntactTree::Digits digits_;
  std::vector<std::int64_t> load_;  // By channel: flows times Graph::Weight().
  std::vector<RemainingPath> paths_;
  std::vector<std::int64_t> flows_;
};

// Runs the passes over the columns that `movable` accepts.
template <typename Movable>
void Spread(Spreader& spreader, std::span<HostColumn> columns, int passes, Movable movable) {
  const auto leaves = ByLeaf(columns);
  for (const std::span<HostColumn> leaf : leaves) {
    if (leaf[0].entries.empty()) continue;
    spreader.SetTarget(leaf[0].target.row);
    for (const HostColumn& column : leaf) spreader.AddLoad(column, 1);
  }
  for (int pass = 0; pass < passes; ++pass) {
    for (const std::span<HostColumn> leaf : leaves) {
      spreader.SetTarget(leaf[0].target.row);
      for (HostColumn& column : leaf) {
        if (!movable(column)) continue;
        if (!column.entries.empty()) spreader.AddLoad(column, -1);
        spreader.Choose(column);
        spreader.AddLoad(column, 1);
      }
    }
  }
}

}  // namespace

void ShortestPaths::SetTarget(Row target) {
  states_.assign(graph_.rows(), {});
  states_[target] = {.distance = 0, .highest = kAnyTurn};
  nearest_first_ = {target};
  for (std::size_t i = 0; i < nearest_first_.size(); ++i) {
    const State here = states_[nearest_first_[i]];
    for (const Channel out : graph_.Cables(nearest_first_[i])) {
      const Row row = graph_.To(out);
      State& there = states_[row];
      if (there.distance <= here.distance || !graph_.IsUp(out)) continue;
      const Channel in = graph_.Back(out);
      const Rank rank = ranks_.of[in];
      if (rank > here.highest) continue;
      if (there.count == 0) nearest_first_.push_back(row);
      there.distance = here.distance + 1;
      there.lowest = std::min(there.lowest, rank);
      there.highest = std::max(there.highest, rank);
      choices_[std::size_t{row} * graph_.stride() + there.count++] = in;
    }
  }
  for (std::size_t i = nearest_first_.size(); --i > 0;) EnsureLegalNextHop(nearest_first_[i]);
}

// Drops the next hops of `row` that are below its min_rank. Then, unless one next hop is legal
// whatever the next switch chooses, raises the min_rank of the switch behind the first next hop.
void ShortestPaths::EnsureLegalNextHop(Row row) {
  State& state = states_[row];
  Channel* const first = choices_.data() + std::size_t{row} * graph_.stride();
  if (state.min_rank > state.lowest) {
    const auto too_low = [&](Channel channel) { return ranks_.of[channel] < state.min_rank; };
    state.count = std::remove_if(first, first + state.count, too_low) - first;
  }
  const auto always_legal = [&](Channel channel) {
    const State& next = states_[graph_.To(channel)];
    return ranks_.of[channel] <= std::max(next.lowest, next.min_rank);
  };
  if (std::none_of(first, first + state.count, always_legal)) {
    states_[graph_.To(*first)].min_rank = ranks_.of[*first];
  }
}

bool RouteDModK(const Graph& graph, const Ranks& ranks, const IntactTree& tree,
                std::span<HostColumn> columns, ParallelFor parallel) {
  constexpr std::size_t kJobs = 16;
  const auto leaves = ByLeaf(columns);
  std::vector<std::uint8_t> displaced(columns.size());
  parallel(kJobs, [&](std::size_t job) {
    Spreader unloaded(graph, ranks, &tree);
    for (std::size_t leaf = job; leaf < leaves.size(); leaf += kJobs) {
      unloaded.SetTarget(leaves[leaf][0].target.row);
      for (HostColumn& column : leaves[leaf])
        displaced[&column - columns.data()] = unloaded.Choose(column);
    }
  });
  if (std::ranges::count(displaced, 1) == 0) return false;
  Spreader spreader(graph, ranks, &tree);
  Spread(spreader, columns, 2,
         [&](const HostColumn& column) { return displaced[&column - columns.data()] != 0; });
  return true;
}

void SpreadByLoad(const Graph& graph, const Ranks& ranks, std::span<HostColumn> columns,
                  int passes) {
  Spreader spreader(graph, ranks, nullptr);
  Spread(spreader, columns, passes, [](const HostColumn&) { return true; });
}

Entries RotatedEntries(const Graph& graph, const Ranks& ranks, const ShortestPaths& choices,
                       Target target, const Entries* base, std::uint32_t offset) {
  Entries entries(graph.rows(), kNoRoute);
  std::vector<Rank> next_rank(graph.rows(), kAnyTurn);
  entries[target.row] = target.port;
  for (const Row row : choices.nearest_first().subspan(1)) {
    const std::span<const Channel> next_hops = choices.At(row);
    std::uint32_t i = base ? std::ranges::find(next_hops, graph.At(row, (*base)[row])) -
                                 next_hops.begin() + offset
                           : TieBreakHash(row, offset);
    for (i %= next_hops.size(); ranks.of[next_hops[i]] > next_rank[graph.To(next_hops[i])];)
      i = (i + 1) % next_hops.size();
    next_rank[row] = ranks.of[next_hops[i]];
    entries[row] = graph.PortOf(row, next_hops[i]);
  }
  return entries;
}

}  // namespace mapperd::routing
