#include "core/routing/spread.h"

#include <limits>

namespace mapperd::routing {
namespace {

// The runs of drafts that end on one switch.
std::vector<std::span<Draft>> ByLeaf(std::span<Draft> drafts) {
  std::vector<std::span<Draft>> leaves;
  for (std::size_t first = 0, i = 1; i <= drafts.size(); ++i) {
    if (i < drafts.size() && drafts[i].target.row == drafts[first].target.row) continue;
    leaves.push_back(drafts.subspan(first, i - first));
    first = i;
  }
  return leaves;
}

// Flows to one host never meet, since it receives one at a time. So a route's cost is the load of
// the other destinations on its links, and all sources gather on the same quiet way down.
class Spreader {
 public:
  Spreader(const Graph& graph, const Ranks& ranks, const IntactTree* tree)
      : graph_(graph),
        ranks_(ranks),
        tree_(tree),
        choices_(graph, ranks),
        price_(graph.channels()),
        onward_(graph.rows()),
        flows_(graph.rows()) {}

  void Aim(Row target) { choices_.Aim(target); }

  // Adds the draft's flows to the links' load, or takes them off.
  void Charge(const Draft& draft, std::int64_t sign) {
    const std::span<const Row> rows = choices_.nearest_first();
    for (const Row row : rows) flows_[row] = graph_.Hosts(row);
    for (std::size_t i = rows.size(); --i > 0;) {
      const Channel channel = graph_.At(rows[i], draft.entries[rows[i]]);
      price_[channel] += sign * flows_[rows[i]] * graph_.Weight(channel);
      flows_[graph_.To(channel)] += flows_[rows[i]];
    }
  }

  // Makes the draft's entries anew. Returns whether a host's flow leaves the intact tree's route.
  bool Choose(Draft& draft) {
    if (tree_) tree_->Spell(draft.index, digits_);
    draft.entries.resize(graph_.rows(), kNoRoute);
    draft.entries[draft.target.row] = draft.target.port;
    onward_[draft.target.row] = {};
    bool displaced = false;
    for (const Row row : choices_.nearest_first().subspan(1)) {
      Channel channel = tree_ ? tree_->Preferred(row, choices_.At(row), digits_) : kNoChannel;
      const bool on_tree =
          channel != kNoChannel && choices_.Contains(row, channel) && IsLegal(channel);
      if (!on_tree) channel = Cheapest(row, draft.index);
      const Onward& next = onward_[graph_.To(channel)];
      onward_[row] = {Cost(channel), ranks_.of[channel], next.displaced || !on_tree};
      displaced |= onward_[row].displaced && graph_.Hosts(row) > 0;
      draft.entries[row] = graph_.PortOf(row, channel);
    }
    return displaced;
  }

 private:
  // The route from one switch on.
  struct Onward {
    std::int64_t cost = 0;
    Rank rank = kAnyTurn;
    bool displaced = false;
  };

  bool IsLegal(Channel channel) const {
    return ranks_.of[channel] <= onward_[graph_.To(channel)].rank;
  }
  std::int64_t Cost(Channel channel) const {
    return price_[channel] + graph_.Weight(channel) + onward_[graph_.To(channel)].cost;
  }
  Channel Cheapest(Row row, std::uint32_t index) const {
    const std::span<const Channel> choices = choices_.At(row);
    Channel best = kNoChannel;
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    // Ties start at a different choice for each host, so idle switches spread their entries too.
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
  Choices choices_;
  IntactTree::Digits digits_;
  std::vector<std::int64_t> price_;  // Load times weight.
  std::vector<Onward> onward_;
  std::vector<std::int64_t> flows_;
};

// Runs the passes over the drafts that `movable` accepts.
template <typename Movable>
void Spread(Spreader& spreader, std::span<Draft> drafts, int passes, Movable movable) {
  const auto leaves = ByLeaf(drafts);
  for (const std::span<Draft> leaf : leaves) {
    if (leaf[0].entries.empty()) continue;
    spreader.Aim(leaf[0].target.row);
    for (const Draft& draft : leaf) spreader.Charge(draft, 1);
  }
  for (int pass = 0; pass < passes; ++pass) {
    for (const std::span<Draft> leaf : leaves) {
      spreader.Aim(leaf[0].target.row);
      for (Draft& draft : leaf) {
        if (!movable(draft)) continue;
        if (!draft.entries.empty()) spreader.Charge(draft, -1);
        spreader.Choose(draft);
        spreader.Charge(draft, 1);
      }
    }
  }
}

}  // namespace

bool FollowTree(const Graph& graph, const Ranks& ranks, const IntactTree& tree,
                std::span<Draft> drafts, ParallelFor parallel) {
  constexpr std::size_t kJobs = 16;
  const auto leaves = ByLeaf(drafts);
  std::vector<std::uint8_t> displaced(drafts.size());
  parallel(kJobs, [&](std::size_t job) {
    Spreader unloaded(graph, ranks, &tree);
    for (std::size_t leaf = job; leaf < leaves.size(); leaf += kJobs) {
      unloaded.Aim(leaves[leaf][0].target.row);
      for (Draft& draft : leaves[leaf]) displaced[&draft - drafts.data()] = unloaded.Choose(draft);
    }
  });
  if (std::ranges::count(displaced, 1) == 0) return false;
  Spreader spreader(graph, ranks, &tree);
  Spread(spreader, drafts, 2,
         [&](const Draft& draft) { return displaced[&draft - drafts.data()] != 0; });
  return true;
}

void SpreadByLoad(const Graph& graph, const Ranks& ranks, std::span<Draft> drafts, int passes) {
  Spreader spreader(graph, ranks, nullptr);
  Spread(spreader, drafts, passes, [](const Draft&) { return true; });
}

Entries Rotate(const Graph& graph, const Ranks& ranks, const Choices& choices, Target target,
               const Entries* base, std::uint32_t turn) {
  Entries entries(graph.rows(), kNoRoute);
  std::vector<Rank> onward(graph.rows(), kAnyTurn);
  entries[target.row] = target.port;
  for (const Row row : choices.nearest_first().subspan(1)) {
    const std::span<const Channel> ways = choices.At(row);
    std::uint32_t i =
        base ? std::ranges::find(ways, graph.At(row, (*base)[row])) - ways.begin() + turn
             : Scatter(row, turn);
    for (i %= ways.size(); ranks.of[ways[i]] > onward[graph.To(ways[i])];)
      i = (i + 1) % ways.size();
    onward[row] = ranks.of[ways[i]];
    entries[row] = graph.PortOf(row, ways[i]);
  }
  return entries;
}

}  // namespace mapperd::routing
