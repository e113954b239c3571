#include "core/routing/waves.h"

#include "core/routing/reachability.h"
#include "core/util/check.h"

namespace mapperd {
namespace {

using namespace routing;

// Without a common up/down order, each wave may make little progress, and each costs a round trip
// to the switches. After this many waves, the entries in the way are blanked.
constexpr std::size_t kMaxWavesOutOfOrder = 48;

bool IsInactive(const Graph& graph, Channel channel) {
  return graph.IsUp(channel) && !graph.IsActive(channel);
}

bool HasInactiveLinks(const Graph& graph) {
  return std::ranges::any_of(Indices(graph.channels()),
                             [&](Channel channel) { return IsInactive(graph, channel); });
}

// A write joins a wave if every turn that it can form is legal, whether with old entries or with
// the wave's other writes. The ranks that decide this allow all the present turns.
//
// While the present routes break the goal's ranks, ranks are fitted afresh for each wave, and only
// host routes move. After that the goal's ranks serve for all routes. When no write is legal,
// entries are blanked, starting with those that carry no host traffic.
class WavePlanner {
 public:
  WavePlanner(const Fabric& fabric, const Routes& from, const Routing& to)
      : graph_(fabric),
        targets_(TargetsOf(fabric, from.destinations)),
        goal_(to.routes),
        goal_ranks_(RanksOf(graph_, RowsOf(fabric, to.order))),
        now_(from),
        delivering_(graph_),
        final_(graph_) {
    if (to.fit != Routing::Fit::kUpDown) goal_ranks_ = RanksAllowing(goal_ranks_, TurnsOf(goal_));
    for (std::uint32_t i = 0; i < goal_.columns.size(); ++i) {
      if (!SameColumn(now_.columns[i], goal_.columns[i])) {
        pending_.push_back(i);
      } else {
        now_.columns[i] = goal_.columns[i];
      }
    }
  }

  Waves Run() && {
    std::vector<std::uint32_t> illegal = WithIllegalTurns(pending_);
    if (!illegal.empty()) BreakLoopsAtInactiveLinks();
    for (; !illegal.empty(); illegal = WithIllegalTurns(illegal)) {
      if (waves_.states.size() < kMaxWavesOutOfOrder &&
          Advance(RanksAllowing(goal_ranks_, TurnsOf(now_)), WaveScope::kHostRoutes)) {
        // The wave may have added turns that the goal's ranks forbid, in any column.
        illegal = pending_;
      } else if (!Blank(illegal, BlankPolicy::kIdle) && !Blank(illegal, BlankPolicy::kIllegal)) {
        Blank(illegal, BlankPolicy::kAll);
      }
    }
    while (!pending_.empty()) {
      if (!Advance(goal_ranks_, WaveScope::kAll) && !Blank(pending_, BlankPolicy::kIdle)) {
        Blank(pending_, BlankPolicy::kAll);
      }
    }
    return std::move(waves_);
  }

  Waves RunWithPause() && {
    Blank(pending_, BlankPolicy::kAll);
    Emit(pending_, [&](std::uint32_t i) { return *goal_.columns[i]; });
    return std::move(waves_);
  }

 private:
  enum class WaveScope { kHostRoutes, kAll };
  // Which of the entries that have yet to change are blanked: those with no host traffic, those
  // that make an illegal turn, or all of them.
  enum class BlankPolicy { kIdle, kIllegal, kAll };

  TurnSet TurnsOf(const Routes& routes) const { return {graph_, routes.columns}; }

  // Whether every entry that changes leads nowhere now. Each mixture is then a subset of the goal.
  bool OnlyFills(const Entries& now, const Entries& goal) const {
    constexpr Row kRun = 64;  // Most runs of entries are equal.
    for (Row first = 0; first < graph_.rows(); first += kRun) {
      const Row end = std::min(first + kRun, graph_.rows());
      if (std::memcmp(&now[first], &goal[first], end - first) == 0) continue;
      for (Row row = first; row < end; ++row) {
        if (now[row] != goal[row] && graph_.IsUp(graph_.At(row, now[row]))) return false;
      }
    }
    return true;
  }

  // Those of `columns` that have a turn which the goal's ranks forbid.
  std::vector<std::uint32_t> WithIllegalTurns(std::vector<std::uint32_t> columns) const {
    std::erase_if(columns, [&](std::uint32_t i) {
      if (OnlyFills(*now_.columns[i], *goal_.columns[i])) return true;
      for (Row row = 0; row < graph_.rows(); ++row) {
        if (TurnsIllegally(graph_, goal_ranks_, *now_.columns[i], row)) return false;
      }
      return true;
    });
    return columns;
  }

  // Two parts of a fabric that were routed apart may form a credit loop through the links that join
  // them again. Those links deliver nothing until they are Active, so the entries that use them can
  // be blanked at no cost. The links may then become Active at any time.
  void BreakLoopsAtInactiveLinks() {
    if (goal_ranks_.has_loops || !HasInactiveLinks(graph_) ||
        !RanksAllowing(goal_ranks_, TurnsOf(now_)).has_loops) {
      return;
    }
    pending_ = Indices(now_.columns.size());
    Emit(pending_, [&](std::uint32_t i) {
      Entries entries = *now_.columns[i];
      for (Row row = 0; row < graph_.rows(); ++row) {
        if (IsInactive(graph_, graph_.At(row, entries[row]))) entries[row] = kNoRoute;
      }
      return entries;
    });
  }

  void FindDelivering(const Entries& entries, Target target) {
    delivering_.Compute(entries, target,
                        [&](Row, Channel channel) { return graph_.IsActive(channel); });
  }

  // Makes one wave from `change(column)`, which returns the column's next entries. Returns whether
  // any entry changed.
  template <typename Change>
  bool Emit(std::span<const std::uint32_t> columns, Change change) {
    bool changed = false;
    for (const std::uint32_t i : columns) {
      Entries entries = change(i);
      if (SameEntries(entries, *now_.columns[i])) continue;
      changed = true;
      now_.columns[i] = ShareOrMakeColumn(goal_.columns[i], std::move(entries));
    }
    if (changed) waves_.states.push_back(now_);
    std::erase_if(pending_, [&](std::uint32_t i) { return now_.columns[i] == goal_.columns[i]; });
    return changed;
  }

  bool Advance(const Ranks& ranks, WaveScope scope) {
    return Emit(pending_, [&](std::uint32_t i) {
      return Advance(*now_.columns[i], *goal_.columns[i], targets_[i], ranks, scope);
    });
  }

  // Returns `now` with as many of the goal's entries as one wave can safely write.
  Entries Advance(const Entries& now, const Entries& goal, Target target, const Ranks& ranks,
                  WaveScope scope) {
    if (scope == WaveScope::kAll && OnlyFills(now, goal)) return goal;
    std::vector<Row> rows;
    for (Row row = 0; row < graph_.rows(); ++row) {
      if (now[row] != goal[row]) rows.push_back(row);
    }
    if (scope == WaveScope::kHostRoutes) {
      final_.Compute(goal, target, [&](Row, Channel channel) { return graph_.IsUp(channel); });
      const std::vector<bool> carrying = final_.CarryingHostTraffic(goal, target);
      std::erase_if(rows, [&](Row row) { return !carrying[row]; });
    }
    if (rows.empty()) return now;

    FindDelivering(now, target);
    final_.Compute(now, target, [&](Row row, Channel channel) {
      return now[row] == goal[row] && graph_.IsUp(channel);
    });
    // The highest rank that may lead into each switch, and the lowest that may lead out.
    std::vector<Rank> in(graph_.rows());
    std::vector<Rank> out(graph_.rows(), kAnyTurn);
    const auto allow = [&](Row row, Channel channel) {
      out[row] = std::min(out[row], ranks.of[channel]);
      in[graph_.To(channel)] = std::max(in[graph_.To(channel)], ranks.of[channel]);
    };
    for (Row row = 0; row < graph_.rows(); ++row) {
      const Channel channel = graph_.At(row, now[row]);
      if (graph_.IsUp(channel)) allow(row, channel);
    }
    Entries next = now;
    for (const Row row : rows) {
      const Channel channel = graph_.At(row, goal[row]);
      if (graph_.IsUp(channel)) {
        const Row onto = graph_.To(channel);
        if (ranks.of[channel] < in[row] || ranks.of[channel] > out[onto]) continue;
        // A switch that delivers may only move onto another that delivers, so that all of them go
        // on delivering. If the ranks do not rule out a forwarding loop, a switch may only join a
        // route that is already final.
        const bool may_join = !delivering_.Reaches(row) || delivering_.Reaches(onto);
        if (!final_.Reaches(onto) && (ranks.has_loops || !may_join)) continue;
        allow(row, channel);
      }
      next[row] = goal[row];
    }
    return next;
  }

  bool Blank(const std::vector<std::uint32_t>& columns, BlankPolicy policy) {
    return Emit(columns, [&](std::uint32_t i) {
      const Entries& now = *now_.columns[i];
      const Entries& goal = *goal_.columns[i];
      FindDelivering(now, targets_[i]);
      const std::vector<bool> carrying = delivering_.CarryingHostTraffic(now, targets_[i]);
      Entries next = now;
      for (Row row = 0; row < graph_.rows(); ++row) {
        const Channel channel = graph_.At(row, now[row]);
        if (!graph_.IsUp(channel) || (policy == BlankPolicy::kIdle && carrying[row])) continue;
        Row blanked = row;
        if (policy == BlankPolicy::kIllegal) {
          if (!TurnsIllegally(graph_, goal_ranks_, now, row)) continue;
          if (now[row] == goal[row]) blanked = graph_.To(channel);
        }
        if (now[blanked] == goal[blanked] || next[blanked] == kNoRoute) continue;
        next[blanked] = kNoRoute;
        waves_.paused += carrying[blanked];
      }
      return next;
    });
  }

  const Graph graph_;
  const std::vector<Target> targets_;
  const Routes& goal_;
  Ranks goal_ranks_;
  Routes now_;
  std::vector<std::uint32_t> pending_;
  Reachability delivering_;
  Reachability final_;
  Waves waves_;
};

}  // namespace

Waves PlanWaves(const Fabric& fabric, const Routes& from, const Routing& to) {
  MAPPERD_CHECK(IsAligned(from, fabric));
  MAPPERD_CHECK(IsAligned(to.routes, fabric));
  return WavePlanner(fabric, from, to).Run();
}

bool MovesRoutesOverInactiveLinks(const Fabric& fabric, const Routes& from, const Routes& to) {
  const Graph graph(fabric);
  if (!HasInactiveLinks(graph) || IsBlank(from)) return false;
  const std::vector<Target> targets = TargetsOf(fabric, from.destinations);
  Reachability reachability(graph);
  for (std::size_t i = 0; i < from.columns.size(); ++i) {
    if (SameColumn(from.columns[i], to.columns[i])) continue;
    const Entries& entries = *from.columns[i];
    const auto carrying = [&](auto is_open) {
      reachability.Compute(entries, targets[i], is_open);
      return reachability.CarryingHostTraffic(entries, targets[i]);
    };
    const std::vector<bool> now = carrying([&](Row, Channel c) { return graph.IsActive(c); });
    const std::vector<bool> soon = carrying([&](Row, Channel c) { return graph.IsUp(c); });
    for (Row row = 0; row < graph.rows(); ++row) {
      if (soon[row] && !now[row] && entries[row] != (*to.columns[i])[row]) return true;
    }
  }
  return false;
}

Waves PlanWavesWithPause(const Fabric& fabric, const Routes& from, const Routing& to) {
  MAPPERD_CHECK(IsAligned(from, fabric));
  MAPPERD_CHECK(IsAligned(to.routes, fabric));
  return WavePlanner(fabric, from, to).RunWithPause();
}

}  // namespace mapperd
