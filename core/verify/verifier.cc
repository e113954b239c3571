#include "core/verify/verifier.h"

#include "core/util/status_macros.h"
#include "core/verify/components.h"
#include "core/verify/multicast.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace verify;

// One column while a wave lands: each switch holds either its old or its new entry. Until a packet
// loops it meets each switch only once, so every path through these choices occurs in some mixture.
struct Mixture {
  std::uint32_t column = 0;
  Column old;
  Column now;
  std::vector<Row> changed;

  std::uint32_t Choices(Row row) const { return (*old)[row] == (*now)[row] ? 1 : 2; }
  PortNum Choice(Row row, std::uint32_t choice) const { return (choice == 0 ? *old : *now)[row]; }
};

// Applies `writes` to `routes`, and returns the columns that they change.
std::vector<Mixture> Mix(std::span<const Write> writes, Routes& routes) {
  std::vector<Mixture> mixtures;
  for (const Write& write : writes) {
    const Column& old = routes.columns[write.column];
    if ((*old)[write.row] == write.port) continue;
    if (mixtures.empty() || mixtures.back().column != write.column) {
      mixtures.push_back({.column = write.column, .old = old});
    }
    mixtures.back().changed.push_back(write.row);
  }
  routes = Apply(std::move(routes), writes);
  for (Mixture& mixture : mixtures) mixture.now = routes.columns[mixture.column];
  return mixtures;
}

// Calls `visit(channel, next port)` for each turn that involves a new entry.
template <typename Visit>
void ForEachNewTurn(const Wiring& wiring, std::span<const Mixture> mixtures, Visit visit) {
  for (const Mixture& mixture : mixtures) {
    ForEachRowNear(mixture.changed, wiring, *mixture.old, *mixture.now, [&](Row row) {
      for (std::uint32_t here = 0; here < mixture.Choices(row); ++here) {
        const ChannelId channel = wiring.IdOf(row, mixture.Choice(row, here));
        if (!wiring[channel].live()) continue;
        const Row next = wiring[channel].to;
        for (std::uint32_t there = here == 0 ? 1 : 0; there < mixture.Choices(next); ++there) {
          visit(channel, mixture.Choice(next, there));
        }
      }
    });
  }
}

// A shortest loop that starts with the new entry of `start`, which must lie on one.
Cycle LoopThrough(const Wiring& wiring, const Mixture& mixture, Row start) {
  std::vector<IncomingChannel> reached_by(wiring.rows());
  std::vector<Row> queue = {start};
  for (std::size_t done = 0; reached_by[start].from == kNoRow; ++done) {
    const Row row = queue[done];
    for (std::uint32_t choice = row == start ? 1 : 0; choice < mixture.Choices(row); ++choice) {
      const Row next = wiring.Out(row, mixture.Choice(row, choice)).to;
      if (next == kNoRow || reached_by[next].from != kNoRow) continue;
      reached_by[next] = {row, mixture.Choice(row, choice)};
      queue.push_back(next);
    }
  }
  Cycle cycle;
  for (Row row = start; cycle.empty() || row != start; row = reached_by[row].from) {
    cycle.push_back(wiring.PortOf(wiring.IdOf(reached_by[row].from, reached_by[row].by)));
  }
  std::ranges::reverse(cycle);
  return cycle;
}

std::optional<ForwardingLoop> FindNewLoop(const Wiring& wiring, const Routes& routes,
                                          std::span<const Mixture> mixtures) {
  StronglyConnectedComponents components(wiring.rows());
  for (const Mixture& mixture : mixtures) {
    const auto next = [&](Row row, std::uint32_t& choice) -> std::optional<Row> {
      while (choice < mixture.Choices(row)) {
        const Channel& channel = wiring.Out(row, mixture.Choice(row, choice++));
        if (channel.live()) return channel.to;
      }
      return std::nullopt;
    };
    components.Forget();
    for (const Row row : mixture.changed) {
      const Channel& channel = wiring.Out(row, (*mixture.now)[row]);
      if (!channel.live()) continue;
      components.Explore(row, next);
      if (!components.Together(row, channel.to)) continue;
      return ForwardingLoop{routes.destinations[mixture.column], LoopThrough(wiring, mixture, row)};
    }
  }
  return std::nullopt;
}

// Finds the switches from which one column delivers before a wave, and not in every mixture.
class RiskFinder {
 public:
  explicit RiskFinder(const Wiring& wiring)
      : wiring_(wiring), before_(wiring.rows()), states_(wiring.rows()) {}

  void Start(const Mixture& mixture, const EndPort& to) {
    mixture_ = &mixture;
    to_ = &to;
    before_.Forget();
    std::ranges::fill(states_, State::kUnseen);
  }

  bool AtRisk(Row row) {
    const auto old_step = [&](Row at) { return StepAt(at, (*mixture_->old)[at]); };
    return Delivered(before_.Walk(row, old_step)) && !AlwaysDelivers(row);
  }

 private:
  // A depth-first search. A row is kUnproven until both its choices are known to deliver. A search
  // that meets such a row has either looped or joined a path that failed. Its whole path then stays
  // kUnproven.
  enum class State : std::uint8_t { kUnseen, kUnproven, kDelivers };
  struct Frame {
    Row row = 0;
    std::uint32_t choice = 0;
  };

  Step StepAt(Row row, PortNum port) const {
    if (wiring_.AwaitsActivation(row, port)) return {.marks = kDropped};
    return Forward(wiring_, row, port, *to_);
  }

  bool AlwaysDelivers(Row start) {
    path_.clear();
    if (!Enter(start)) return false;
    while (!path_.empty()) {
      auto& [row, choice] = path_.back();
      if (choice == mixture_->Choices(row)) {
        states_[row] = State::kDelivers;
        path_.pop_back();
        continue;
      }
      const Step step = StepAt(row, mixture_->Choice(row, choice++));
      if (step.next == kNoRow ? !Delivered(step.marks) : !Enter(step.next)) return false;
    }
    return true;
  }

  bool Enter(Row row) {
    if (states_[row] != State::kUnseen) return states_[row] == State::kDelivers;
    states_[row] = State::kUnproven;
    path_.push_back({row});
    return true;
  }

  const Wiring& wiring_;
  const Mixture* mixture_ = nullptr;
  const EndPort* to_ = nullptr;
  Walker before_;
  std::vector<State> states_;
  std::vector<Frame> path_;
};

std::uint64_t CountDropped(const Fabric& fabric, const Wiring& wiring,
                           std::span<const Mixture> mixtures) {
  const std::vector<const EndPort*> owners = OwnersOfColumns(fabric);
  const Senders senders(fabric);
  RiskFinder finder(wiring);
  // For each row, the last receiver that was counted. A pair counts once, however many LIDs it has.
  std::vector<const EndPort*> counted(wiring.rows());
  std::uint64_t dropped = 0;
  for (const Mixture& mixture : mixtures) {
    const EndPort& to = *owners[mixture.column];
    if (!IsPresentHost(to)) continue;
    finder.Start(mixture, to);
    // A route can only be lost at a changed entry.
    if (std::ranges::none_of(mixture.changed, [&](Row row) { return finder.AtRisk(row); }))
      continue;
    for (const Row leaf : senders.leaves) {
      if (counted[leaf] == &to || !finder.AtRisk(leaf)) continue;
      counted[leaf] = &to;
      dropped += senders.Toward(to, leaf);
    }
  }
  return dropped;
}

// Checks one wave of writes, over every mixture of its old and new entries. Then applies the writes
// to `routes` and to `state`. The writes must be sorted and name no entry twice. `state` must hold
// `routes` on `fabric`.
WaveReport CheckWave(const Fabric& fabric, std::span<const Write> writes, Routes& routes,
                     IncrementalState& state) {
  const Wiring& wiring = state.wiring();
  ChannelDependencyGraph& cdg = state.cdg();
  const std::vector<Mixture> mixtures = Mix(writes, routes);
  WaveReport report = {.dropped = CountDropped(fabric, wiring, mixtures)};

  const std::span<const ChannelId> before = cdg.Cyclic(wiring);
  const std::vector<ChannelId> inherited(before.begin(), before.end());
  ForEachNewTurn(wiring, mixtures,
                 [&](ChannelId from, PortNum port) { cdg.Add(wiring, from, port); });
  const std::span<const ChannelId> cyclic = cdg.Cyclic(wiring);
  // Turns were only added, so every channel that was on a cycle still is. The first mismatch is
  // therefore a channel that is newly on a cycle.
  const auto further = std::ranges::mismatch(cyclic, inherited).in1;
  if (further != cyclic.end()) report.credit_loop = cdg.CycleThrough(wiring, *further);
  if (!cyclic.empty()) report.loop = FindNewLoop(wiring, routes, mixtures);
  ForEachNewTurn(wiring, mixtures,
                 [&](ChannelId from, PortNum port) { cdg.Remove(wiring, from, port); });

  for (const Mixture& mixture : mixtures) {
    state.Rewrite(mixture.column, mixture.now, mixture.changed);
  }
  return report;
}

// `writes` must be sorted.
absl::Status Validate(const Routes& routes, std::span<const Write> writes, std::size_t wave) {
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const auto [column, row, port] = writes[i];
    const bool exists = column < routes.columns.size() && row < routes.switches.size();
    if (exists && (i == 0 || writes[i - 1].column != column || writes[i - 1].row != row)) continue;
    return absl::InvalidArgumentError(fmt::format("wave {} writes row {} of column {}{}", wave, row,
                                                  column,
                                                  exists ? " twice" : ", which does not exist"));
  }
  return absl::OkStatus();
}

// A loop through a link that is not Active does not exist yet. So it must not count as inherited,
// and excuse a new loop among the same channels. If the routes in `state` may have such a loop,
// returns the fabric with those links down, on which the routes need a second check.
// WithoutLinks() would also remove nodes, and the routes would then no longer be aligned.
std::optional<Fabric> FabricForSecondCheck(const Fabric& fabric, IncrementalState& state) {
  const Wiring& wiring = state.wiring();
  if (state.cdg().Cyclic(wiring).empty()) return std::nullopt;
  std::vector<Node> nodes;
  for (ChannelId id = 0; id < wiring.channels(); ++id) {
    const PortId end = wiring.PortOf(id);
    if (!wiring.AwaitsActivation(*fabric.RowOf(end.node), end.port)) continue;
    if (nodes.empty()) nodes.assign(fabric.nodes().begin(), fabric.nodes().end());
    std::ranges::lower_bound(nodes, end.node, {}, &Node::guid)->port(end.port).state =
        PortState::kDown;
  }
  return nodes.empty() ? std::nullopt : std::optional(Fabric(std::move(nodes)));
}

void KeepFirst(Cycle& first, const Cycle& second) {
  if (first.empty()) first = second;
}

}  // namespace

Report Verify(const Fabric& fabric, const Routes& routes, ParallelFor parallel) {
  return Verifier(parallel).Check(fabric, routes);
}

Verifier& Verifier::SecondVerifier() {
  if (!second_) second_ = std::make_unique<Verifier>(parallel_);
  return *second_;
}

Report Verifier::Check(const Fabric& fabric, const Routes& routes) {
  state_.Load(fabric, routes);
  return state_.MakeReport(fabric, routes, parallel_);
}

Report Verifier::Check(const Fabric& fabric, const Routes& routes, const MulticastTrees& trees) {
  Report report = Check(fabric, routes);
  report.multicast = MulticastTurns(state_.wiring(), state_.cdg(), trees).report();
  if (const std::optional<Fabric> active = FabricForSecondCheck(fabric, state_)) {
    KeepFirst(report.multicast->credit_loop,
              SecondVerifier().Check(*active, routes, trees).multicast->credit_loop);
  }
  return report;
}

absl::StatusOr<Transition> Verifier::CheckWaves(const Fabric& fabric, const Routes& from,
                                                std::span<const std::vector<Write>> waves,
                                                const MulticastTrees* trees) {
  state_.Load(fabric, from);
  const std::optional<Fabric> active = FabricForSecondCheck(fabric, state_);
  Transition transition = {.routes = from};
  std::optional<MulticastTurns> multicast;
  if (trees != nullptr) {
    multicast.emplace(state_.wiring(), state_.cdg(), *trees);
    transition.multicast_credit_loop = multicast->report().credit_loop;
  }
  std::vector<Write> sorted;
  for (std::span<const Write> writes : waves) {
    if (!std::ranges::is_sorted(writes)) {
      sorted.assign(writes.begin(), writes.end());
      std::ranges::sort(sorted);
      writes = sorted;
    }
    RETURN_IF_ERROR(Validate(from, writes, transition.waves.size() + 1));
    transition.waves.push_back(CheckWave(fabric, writes, transition.routes, state_));
  }
  multicast.reset();
  transition.report = state_.MakeReport(fabric, transition.routes, parallel_);
  if (!active) return transition;

  ASSIGN_OR_RETURN(const Transition second,
                   SecondVerifier().CheckWaves(*active, from, waves, trees));
  KeepFirst(transition.multicast_credit_loop, second.multicast_credit_loop);
  for (std::size_t i = 0; i < waves.size(); ++i) {
    KeepFirst(transition.waves[i].credit_loop, second.waves[i].credit_loop);
  }
  return transition;
}

}  // namespace mapperd
