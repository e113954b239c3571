// The legal shortest ways to one switch, shared by all the destinations on it.
#pragma once

#include <span>
#include <vector>

#include "core/routing/graph.h"
#include "core/routing/ranks.h"

namespace mapperd::routing {

// Unlike classic up*/down*, a switch that could go only down may still go up where that is no
// longer: a tree with one cable missing would otherwise send a whole pod through one core.
class Choices {
 public:
  // `ranks` come from an order.
  Choices(const Graph& graph, const Ranks& ranks);

  void Aim(Row target);

  // The switches that reach the target, itself first.
  std::span<const Row> nearest_first() const { return nearest_first_; }
  // Never empty but at the target. Whichever the nearer switches take of theirs, one stays legal.
  std::span<const Channel> At(Row row) const {
    return {choices_.data() + std::size_t{row} * graph_.stride(), states_[row].count};
  }
  bool Contains(Row row, Channel channel) const {
    const State& next = states_[graph_.To(channel)];
    return graph_.IsUp(channel) && next.distance + 1 == states_[row].distance &&
           ranks_.of[channel] >= states_[row].floor && ranks_.of[channel] <= next.highest;
  }

 private:
  struct State {
    std::uint32_t distance = ~0U - 1;
    std::uint32_t count = 0;
    Rank lowest = kAnyTurn;  // Among its choices, like the next.
    Rank highest = 0;
    Rank floor = 0;  // What a farther switch needs of it.
  };

  void SecureOneChoice(Row row);

  const Graph& graph_;
  const Ranks& ranks_;
  std::vector<State> states_;
  std::vector<Channel> choices_;
  std::vector<Row> nearest_first_;
};

}  // namespace mapperd::routing
