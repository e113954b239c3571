// Balances the load: chooses among the legal shortest paths, so that flows to different hosts
// seldom share a link.
#pragma once

#include <span>
#include <vector>

#include "core/routing/fat_tree.h"
#include "core/routing/graph.h"
#include "core/routing/ranks.h"
#include "core/util/parallel.h"

namespace mapperd::routing {

// The next hops of the legal shortest paths to one switch. All the destinations on that switch
// share them.
//
// Classic up*/down* makes a switch go down whenever it can. Here such a switch may go up instead,
// if the upward path is just as short. Otherwise a fat tree with one cable missing would send a
// whole pod through one core.
class ShortestPaths {
 public:
  // `ranks` must come from an up/down order.
  ShortestPaths(const Graph& graph, const Ranks& ranks)
      : graph_(graph), ranks_(ranks), choices_(graph.channels()) {}

  // Computes the next hops toward `target`, by breadth-first search.
  void SetTarget(Row target);

  // The switches that reach the target, starting with the target itself.
  std::span<const Row> nearest_first() const { return nearest_first_; }
  // The next hops from `row`. Empty only at the target. Whichever next hops the nearer switches
  // choose, at least one of these remains a legal turn.
  std::span<const Channel> At(Row row) const {
    return {choices_.data() + std::size_t{row} * graph_.stride(), states_[row].count};
  }
  bool Contains(Row row, Channel channel) const {
    const State& next = states_[graph_.To(channel)];
    return graph_.IsUp(channel) && next.distance + 1 == states_[row].distance &&
           ranks_.of[channel] >= states_[row].min_rank && ranks_.of[channel] <= next.highest;
  }

 private:
  struct State {
    std::uint32_t distance = ~0U - 1;
    std::uint32_t count = 0;
    Rank lowest = kAnyTurn;  // The lowest and the highest rank of its next hops.
    Rank highest = 0;
    Rank min_rank = 0;  // It must use at least this rank, so a farther switch's turn is legal.
  };

  void EnsureLegalNextHop(Row row);

  const Graph& graph_;
  const Ranks& ranks_;
  std::vector<State> states_;
  std::vector<Channel> choices_;
  std::vector<Row> nearest_first_;
};

// The column for one host's first LID, while it is being computed. In any span of these, the
// columns of one leaf must be adjacent.
struct HostColumn {
  Target target;
  std::uint32_t index = 0;  // The host's D-mod-k index.
  Entries entries;
};

// Gives every column the D-mod-k routes of the intact tree where they exist, and spreads the other
// routes by load. Returns whether any host's route differs from its D-mod-k route.
bool RouteDModK(const Graph& graph, const Ranks& ranks, const IntactTree& tree,
                std::span<HostColumn> columns, ParallelFor parallel);

// Routes each column in turn over the links that the other columns load least, and repeats that
// `passes` times. The columns may start with entries or empty.
void SpreadByLoad(const Graph& graph, const Ranks& ranks, std::span<HostColumn> columns,
                  int passes);

// Returns the entries for a destination whose load is not counted, such as a switch or a host's
// extra LID. Each switch takes the next hop that comes `offset` places after its entry in `base`.
// With no `base`, it takes a next hop chosen by a hash of `offset`.
Entries RotatedEntries(const Graph& graph, const Ranks& ranks, const ShortestPaths& choices,
                       Target target, const Entries* base, std::uint32_t offset);

}  // namespace mapperd::routing
