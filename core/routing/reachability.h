// Follows one column's entries from every switch at once.
#pragma once

#include <span>
#include <vector>

#include "core/routing/graph.h"
#include "core/routing/ranks.h"

namespace mapperd::routing {

// The rank of the channel by which `row` forwards. An entry that leads to no switch ends the route,
// so any turn into it is legal.
inline Rank RankAt(const Graph& graph, const Ranks& ranks, const Entries& entries, Row row) {
  const Channel channel = graph.At(row, entries[row]);
  return graph.IsUp(channel) ? ranks.of[channel] : kAnyTurn;
}

// Whether the turn that follows `row`'s entry is forbidden.
inline bool TurnsIllegally(const Graph& graph, const Ranks& ranks, const Entries& entries,
                           Row row) {
  const Channel channel = graph.At(row, entries[row]);
  return graph.IsUp(channel) &&
         ranks.of[channel] > RankAt(graph, ranks, entries, graph.To(channel));
}

// Reusable, so that a column costs no allocation.
class Arrivals {
 public:
  explicit Arrivals(const Graph& graph) : graph_(graph) {}

  // Finds the switches whose route reaches `target` by hops that `accept(row, channel)` allows. It
  // is asked only about channels that have a cable.
  template <typename Accept>
  void Find(const Entries& entries, Target target, Accept accept) {
    state_.assign(graph_.rows(), State::kUnknown);
    arriving_.clear();
    failing_.clear();
    const bool ends_well = entries[target.row] == target.port;
    Record(target.row, ends_well);
    for (Row start = 0; start < graph_.rows(); ++start) {
      Row row = start;
      while (state_[row] == State::kUnknown) {
        state_[row] = State::kFails;  // Until shown otherwise, which also ends a loop.
        path_.push_back(row);
        const Channel channel = graph_.At(row, entries[row]);
        if (graph_.use(channel) != Use::kNone && accept(row, channel)) row = graph_.To(channel);
      }
      for (const bool arrives = Arrives(row); !path_.empty(); path_.pop_back()) {
        Record(path_.back(), arrives);
      }
    }
  }

  bool Arrives(Row row) const { return state_[row] == State::kArrives; }
  // Each after the switch that it forwards to, so the target's is first.
  std::span<const Row> arriving() const { return arriving_; }
  std::span<const Row> failing() const { return failing_; }

  // Marks the switches that lie on an arriving route from a host to a host.
  std::vector<bool> Carrying(const Entries& entries, Target target) const {
    std::vector<bool> carrying(graph_.rows());
    for (std::size_t i = target.is_host ? arriving_.size() : 0; i-- > 0;) {
      const Row row = arriving_[i];
      if (graph_.Hosts(row) > 0) carrying[row] = true;
      if (i > 0 && carrying[row]) carrying[graph_.To(graph_.At(row, entries[row]))] = true;
    }
    return carrying;
  }

 private:
  enum class State : std::uint8_t { kUnknown, kArrives, kFails };

  void Record(Row row, bool arrives) {
    state_[row] = arrives ? State::kArrives : State::kFails;
    (arrives ? arriving_ : failing_).push_back(row);
  }

  const Graph& graph_;
  std::vector<State> state_;
  std::vector<Row> path_;
  std::vector<Row> arriving_;
  std::vector<Row> failing_;
};

}  // namespace mapperd::routing
