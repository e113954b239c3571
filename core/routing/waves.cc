#include "core/routing/waves.h"

#include "core/routing/reachability.h"

namespace mapperd {
namespace {

using namespace routing;

// With no common order, progress can be a trickle. Each wave costs a round trip to the switches.
constexpr std::size_t kMostWavesOutOfOrder = 48;

// A write joins a wave if every turn that it can form, with old entries and with the wave's other
// writes, is legal under ranks that allow all present turns. While the present routes do not fit
// the goal's ranks, those ranks are bent anew for each wave, and host routes go first.
class Planner {
 public:
  Planner(const Fabric& fabric, const Routes& from, const Routing& to)
      : graph_(fabric),
        targets_(TargetsOf(fabric, from.destinations)),
        goal_(to.routes),
        goal_ranks_(RanksOf(graph_, RowsOf(fabric, to.order))),
        now_(from),
        delivering_(graph_),
        settled_(graph_) {
    if (to.fit != Routing::Fit::kOrdered) goal_ranks_ = Bend(goal_ranks_, TurnsOf(goal_));
    for (std::uint32_t i = 0; i < goal_.columns.size(); ++i) {
      if (!SameColumn(now_.columns[i], goal_.columns[i])) {
        pending_.push_back(i);
      } else {
        now_.columns[i] = goal_.columns[i];
      }
    }
  }

  Waves Plan() && {
    for (std::vector<std::uint32_t> misfits = Misfits(pending_); !misfits.empty();
         misfits = Misfits(misfits)) {
      if (waves_.states.size() < kMostWavesOutOfOrder &&
          Advance(Bend(goal_ranks_, TurnsOf(now_)), Scope::kHostRoutes)) {
        // The wave may have brought turns that the goal's ranks forbid into any column.
        misfits = pending_;
      } else if (!Blank(misfits, Victims::kIdle)) {
        Blank(misfits, Victims::kIllegal);
      }
    }
    while (!pending_.empty()) {
      if (!Advance(goal_ranks_, Scope::kAll) && !Blank(pending_, Victims::kIdle)) {
        Blank(pending_, Victims::kAll);
      }
    }
    return std::move(waves_);
  }

 private:
  enum class Scope { kHostRoutes, kAll };
  enum class Victims { kIdle, kIllegal, kAll };  // Of the entries that have yet to change.

  Turns TurnsOf(const Routes& routes) const {
    Turns turns(graph_);
    for (const Column& column : routes.columns) turns.AddAll(*column);
    return turns;
  }

  // Whether every entry that changes led nowhere. Each mixture is then a part of the goal.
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
  std::vector<std::uint32_t> Misfits(std::vector<std::uint32_t> columns) const {
    std::erase_if(columns, [&](std::uint32_t i) {
      if (OnlyFills(*now_.columns[i], *goal_.columns[i])) return true;
      for (Row row = 0; row < graph_.rows(); ++row) {
        if (TurnsIllegally(graph_, goal_ranks_, *now_.columns[i], row)) return false;
      }
      return true;
    });
    return columns;
  }

  void FindDelivering(const Entries& entries, Target target) {
    delivering_.Find(entries, target,
                     [&](Row, Channel channel) { return graph_.IsActive(channel); });
  }

  // Makes one wave from `change(column)`, which returns the column's next entries. Returns whether
  // that changed any.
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

  bool Advance(const Ranks& ranks, Scope scope) {
    return Emit(pending_, [&](std::uint32_t i) {
      return Advance(*now_.columns[i], *goal_.columns[i], targets_[i], ranks, scope);
    });
  }

  Entries Advance(const Entries& now, const Entries& goal, Target target, const Ranks& ranks,
                  Scope scope) {
    if (scope == Scope::kAll && OnlyFills(now, goal)) return goal;
    std::vector<Row> rows;
    for (Row row = 0; row < graph_.rows(); ++row) {
      if (now[row] != goal[row]) rows.push_back(row);
    }
    if (scope == Scope::kHostRoutes) {
      settled_.Find(goal, target, [&](Row, Channel channel) { return graph_.IsUp(channel); });
      const std::vector<bool> carrying = settled_.Carrying(goal, target);
      std::erase_if(rows, [&](Row row) { return !carrying[row]; });
    }
    if (rows.empty()) return now;

    FindDelivering(now, target);
    settled_.Find(now, target, [&](Row row, Channel channel) {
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
        // A switch that delivers moves only onto one that does, so all of those go on delivering.
        // Where ranks do not rule out a forwarding loop, only a finished route is safe to join.
        const bool may_join = !delivering_.Arrives(row) || delivering_.Arrives(onto);
        if (!settled_.Arrives(onto) && (ranks.has_loops || !may_join)) continue;
        allow(row, channel);
      }
      next[row] = goal[row];
    }
    return next;
  }

  bool Blank(const std::vector<std::uint32_t>& columns, Victims victims) {
    return Emit(columns, [&](std::uint32_t i) {
      const Entries& now = *now_.columns[i];
      const Entries& goal = *goal_.columns[i];
      FindDelivering(now, targets_[i]);
      const std::vector<bool> carrying = delivering_.Carrying(now, targets_[i]);
      Entries next = now;
      for (Row row = 0; row < graph_.rows(); ++row) {
        const Channel channel = graph_.At(row, now[row]);
        if (!graph_.IsUp(channel) || (victims == Victims::kIdle && carrying[row])) continue;
        Row victim = row;
        if (victims == Victims::kIllegal) {
          if (!TurnsIllegally(graph_, goal_ranks_, now, row)) continue;
          if (now[row] == goal[row]) victim = graph_.To(channel);
        }
        if (now[victim] == goal[victim] || next[victim] == kNoRoute) continue;
        next[victim] = kNoRoute;
        waves_.paused += carrying[victim];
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
  Arrivals delivering_;
  Arrivals settled_;
  Waves waves_;
};

}  // namespace

Waves PlanWaves(const Fabric& fabric, const Routes& from, const Routing& to) {
  return Planner(fabric, from, to).Plan();
}

}  // namespace mapperd
