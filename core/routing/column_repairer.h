// Repairs one column at a time. Routes that work stay as they are, and Dijkstra's algorithm
// attaches the other switches to them.
#pragma once

#include <vector>

#include "core/routing/reachability.h"

namespace mapperd::routing {

class ColumnRepairer {
 public:
  // A route is kept if it is legal and uses no channel worse than `worst_kept`.
  ColumnRepairer(const Graph& graph, const Ranks& ranks, Usability worst_kept);

  // Adds a column's flows to the load on the links. Without this call, the load is only that of the
  // flows which Repair() moves, so those are spread evenly.
  void CountLoad(const Entries& entries, Target target);

  // Returns the repaired column, which is `column` itself if nothing changes.
  //
  // A route that must move takes a legal shortest path, among those whose worst link is best.
  // Among equally good next hops, a switch prefers its entry in `home`, then its current entry, and
  // then the least loaded link. A switch that no cables connect to the target keeps its entry,
  // ready for the target's return.
  Column Repair(const Column& column, const Entries& home, Target target);

  // A faster Repair(), which looks only at the switches whose routes use a channel in `lost`. The
  // column must have been correct under the same ranks before those channels got worse, and the
  // ranks must come from an up/down order.
  Column RepairAfterLoss(const Column& column, const Entries& home, Target target,
                         std::span<const Channel> lost);

  // Whether any switch was left without a route although cables connect it to the target. This
  // never happens with ranks from an up/down order.
  bool left_unrouted() const { return left_unrouted_; }

 private:
  // What a switch prefers: the shortest path, or the highest rank. A high rank leaves the most
  // turns open to the switches behind it.
  enum class Objective { kShortest, kHighestRank };
  using Key = std::uint64_t;  // Lower is better.
  static constexpr Key kNoPath = ~Key{0};

  // The route from one switch to the target.
  struct RemainingPath {
    bool settled = false;                // The switch has its final entry.
    Usability worst = Usability::kGood;  // Of its links.
    std::uint32_t distance = 0;
    Rank rank = kAnyTurn;
    std::int64_t cost = 0;
    Key best_key = kNoPath;  // The best next hop so far, while not settled.
  };

  bool HasNoActivePath(Channel channel, Target target);
  void Begin(const Entries& entries, Target target);
  void Unsettle(Row row);
  RemainingPath& PathFrom(Row row);
  RemainingPath Through(Channel channel);
  Key KeyOf(Channel channel, Objective objective);
  bool Attach(const Entries& home, Target target, Objective objective);
  Channel Choose(Row row, Key key, Objective objective, PortNum home);
  Column Finish(const Column& column, Target target);
  void AddLoad(const Entries& entries, Row source, std::int64_t sign);

  const Graph& graph_;
  const Ranks& ranks_;
  const Usability worst_kept_;
  const std::vector<Row> component_;
  std::vector<Row> active_component_;  // Computed on first use.
  Reachability reachability_;
  std::vector<std::int64_t> load_;  // By channel: flows times Graph::Weight().
  bool left_unrouted_ = false;

  // The column being repaired. A switch's RemainingPath is computed on first use, and is valid
  // while the switch's stamp equals `stamp_`.
  Entries entries_;
  std::vector<Row> unsettled_;
  std::vector<RemainingPath> paths_;
  std::vector<std::uint32_t> stamps_;
  std::uint32_t stamp_ = 0;
};

}  // namespace mapperd::routing
