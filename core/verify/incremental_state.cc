#include "core/verify/incremental_state.h"

#include "core/util/check.h"
#include "core/verify/pair_counts.h"

namespace mapperd::verify {
namespace {

// The first row that leads into a forwarding loop, or kNoRow.
Row FindLoopingRow(const Wiring& wiring, const Entries& entries, Walker& walker) {
  const auto step = [&](Row row) { return Step{.next = wiring.Out(row, entries[row]).to}; };
  walker.Forget();
  for (Row row = 0; row < wiring.rows(); ++row) {
    if (walker.Walk(row, step) == kLooped) return row;
  }
  return kNoRow;
}

// The loop that `row` leads into, starting at its lowest GUID.
Cycle LoopFrom(const Wiring& wiring, const Entries& entries, Row row) {
  for (Row hop = 0; hop < wiring.rows(); ++hop) row = wiring.Out(row, entries[row]).to;
  Cycle cycle;
  const Row start = row;
  do {
    cycle.push_back(wiring.PortOf(wiring.IdOf(row, entries[row])));
    row = wiring.Out(row, entries[row]).to;
  } while (row != start);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  return cycle;
}

Cycle FindCycle(const Wiring& wiring, ChannelDependencyGraph& cdg) {
  const std::span<const ChannelId> cyclic = cdg.Cyclic(wiring);
  return cyclic.empty() ? Cycle{} : cdg.CycleThrough(wiring, cyclic.front());
}

}  // namespace

void IncrementalState::Load(const Fabric& fabric, const Routes& routes) {
  MAPPERD_CHECK(IsAligned(routes, fabric));
  Wiring wiring(fabric);
  if (columns_.empty() || !wiring.SameNumbering(wiring_)) {
    Rebuild(std::move(wiring), routes);
    return;
  }
  Rewire(std::move(wiring));
  MatchDestinations(routes);
  std::vector<Row> changed;
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (columns_[column].entries == routes.columns[column]) continue;
    FindChangedRows(*columns_[column].entries, *routes.columns[column], changed);
    Rewrite(column, routes.columns[column], changed);
  }
}

void IncrementalState::Rebuild(Wiring wiring, const Routes& routes) {
  *this = IncrementalState();
  wiring_ = std::move(wiring);
  cdg_ = ChannelDependencyGraph(wiring_);
  const std::vector<Row> forwarding = cdg_.AddColumns(wiring_, routes.columns);
  columns_.reserve(forwarding.size());
  for (std::size_t column = 0; column < forwarding.size(); ++column) {
    columns_.push_back({routes.destinations[column], routes.columns[column], forwarding[column]});
  }
}

void IncrementalState::Rewire(Wiring wiring) {
  std::vector<Row> rewired;
  for (Row row = 0; row < wiring.rows(); ++row) {
    const Channel* channels = &wiring[wiring.First(row)];
    if (!std::equal(channels, channels + wiring.Width(row), &wiring_[wiring.First(row)])) {
      rewired.push_back(row);
    }
  }
  for (ColumnState& state : columns_) {
    for (const Row row : rewired) {
      const ChannelId channel = wiring.IdOf(row, (*state.entries)[row]);
      if (wiring[channel] == wiring_[channel]) continue;
      ForgetWalks(state);
      Uncount(state, row);
      Count(wiring, state, row);
    }
  }
  wiring_ = std::move(wiring);
}

// Drops the state of the destinations that have gone, and adds blank columns for the new ones.
void IncrementalState::MatchDestinations(const Routes& routes) {
  if (std::ranges::equal(columns_, routes.destinations, {}, &ColumnState::destination)) return;
  const Column blank = MakeColumn(Entries(wiring_.rows(), kNoRoute));
  std::vector<ColumnState> matched;
  matched.reserve(routes.destinations.size());
  for (const Destination destination : routes.destinations) matched.push_back({destination, blank});
  for (ColumnState& state : columns_) {
    if (const auto column = routes.IndexOf(state.destination)) {
      matched[*column] = std::move(state);
      continue;
    }
    ForgetWalks(state);
    for (Row row = 0; row < wiring_.rows(); ++row) Uncount(state, row);
  }
  columns_ = std::move(matched);
}

void IncrementalState::Rewrite(std::size_t column, Column entries, std::span<const Row> changed) {
  ColumnState& state = columns_[column];
  if (!changed.empty()) ForgetWalks(state);
  const Column old = state.entries;
  const Entries& now = *entries;
  ForEachRowNear(changed, wiring_, *old, now, [&](Row row) { Uncount(state, row); });
  state.entries = std::move(entries);
  ForEachRowNear(changed, wiring_, *old, now, [&](Row row) { Count(wiring_, state, row); });
}

inline void IncrementalState::Count(const Wiring& wiring, ColumnState& state, Row row) {
  const Entries& entries = *state.entries;
  const ChannelId channel = wiring.IdOf(row, entries[row]);
  if (!wiring[channel].live()) return;
  cdg_.Add(wiring, channel, entries[wiring[channel].to]);
  ++state.forwarding;
}

inline void IncrementalState::Uncount(ColumnState& state, Row row) {
  const Entries& entries = *state.entries;
  const ChannelId channel = wiring_.IdOf(row, entries[row]);
  if (!wiring_[channel].live()) return;
  cdg_.Remove(wiring_, channel, entries[wiring_[channel].to]);
  --state.forwarding;
}

template <typename Visit>
void IncrementalState::ForEachHostTurn(const ColumnState& state, Visit visit) {
  const Entries& entries = *state.entries;
  visited_.assign(wiring_.rows(), false);
  for (Row row : leaves_) {
    if (row == state.skipped_leaf) continue;
    while (!visited_[row]) {
      visited_[row] = true;
      const ChannelId channel = wiring_.IdOf(row, entries[row]);
      if (!wiring_[channel].live()) break;
      row = wiring_[channel].to;
      visit(channel, entries[row]);
    }
  }
}

// Drops the cached results of walks. Call it before a change to the column's entries, or to the
// cables that they use.
void IncrementalState::ForgetWalks(ColumnState& state) {
  state.looping.reset();
  UncountHostTurns(state);
}

void IncrementalState::UncountHostTurns(ColumnState& state) {
  if (!state.skipped_leaf) return;
  ForEachHostTurn(state,
                  [&](ChannelId from, PortNum port) { host_cdg_->Remove(wiring_, from, port); });
  state.skipped_leaf.reset();
}

Report IncrementalState::MakeReport(const Fabric& fabric, const Routes& routes,
                                    ParallelFor parallel) {
  Cycle credit_loop = FindCycle(wiring_, cdg_);
  if (credit_loop.empty()) {
    for (ColumnState& state : columns_) state.looping = kNoRow;
    ForgetHostTurns();
  } else {
    FindForwardingLoops(parallel);
  }

  const std::vector<const EndPort*> owners = OwnersOfColumns(fabric);
  std::vector<bool> known_to_deliver(columns_.size());
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    const ColumnState& state = columns_[column];
    known_to_deliver[column] =
        state.looping == kNoRow && state.forwarding + 1 == wiring_.present_rows() &&
        (*state.entries)[*owners[column]->row] == owners[column]->switch_port;
  }
  Report report = CountPairs(fabric, routes, wiring_, known_to_deliver, parallel);
  if (credit_loop.empty()) return report;

  report.credit_loop = std::move(credit_loop);
  report.host_credit_loop = FindHostCreditLoop(Senders(fabric), owners);
  for (const ColumnState& state : columns_) {
    if (state.looping == kNoRow || ++report.looping_destinations > kMaxExamples) continue;
    report.loops.push_back({state.destination, LoopFrom(wiring_, *state.entries, *state.looping)});
  }
  return report;
}

void IncrementalState::ForgetHostTurns() {
  host_cdg_.reset();
  for (ColumnState& state : columns_) state.skipped_leaf.reset();
}

void IncrementalState::FindForwardingLoops(ParallelFor parallel) {
  InBatches(parallel, std::span(columns_), [&](std::span<ColumnState> batch) {
    Walker walker(wiring_.rows());
    for (ColumnState& state : batch) {
      if (!state.looping) state.looping = FindLoopingRow(wiring_, *state.entries, walker);
    }
  });
}

Cycle IncrementalState::FindHostCreditLoop(const Senders& senders,
                                           std::span<const EndPort* const> owners) {
  if (!host_cdg_ || senders.leaves != leaves_) {
    ForgetHostTurns();
    host_cdg_.emplace(wiring_);
    leaves_ = senders.leaves;
  }
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    ColumnState& state = columns_[column];
    const EndPort& to = *owners[column];
    std::optional<Row> without;
    if (to.role == EndPort::Role::kHost) {
      without = senders.Toward(to, *to.row) == 0 ? *to.row : kNoRow;
    }
    if (state.skipped_leaf == without) continue;
    UncountHostTurns(state);
    state.skipped_leaf = without;
    if (!without) continue;
    ForEachHostTurn(state,
                    [&](ChannelId from, PortNum port) { host_cdg_->Add(wiring_, from, port); });
  }
  return FindCycle(wiring_, *host_cdg_);
}

}  // namespace mapperd::verify
