#include "core/routing/shortest_paths.h"

namespace mapperd::routing {

ShortestPaths::ShortestPaths(const Graph& graph, const Ranks& ranks)
    : graph_(graph), ranks_(ranks), choices_(graph.channels()) {}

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

}  // namespace mapperd::routing
