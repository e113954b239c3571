// Follows one column's entries from every switch at once, to find which switches reach the target.
#pragma once

#include <span>
#include <vector>

#include "core/routing/graph.h"
#include "core/routing/ranks.h"

namespace mapperd::routing {

// The rank of the channel on which `row` forwards. An entry that leads to no switch ends the route,
// so any turn into it is legal.
inline Rank RankAt(const Graph& graph, const Ranks& ranks, const Entries& entries, Row row) {
  const Channel channel = graph.At(row, entries[row]);
  return graph.IsUp(channel) ? ranks.of[channel] : kAnyTurn;
}

// Whether the ranks forbid the turn from the entry of `row` into the entry of the next switch.
inline bool TurnsIllegally(const Graph& graph, const Ranks& ranks, const Entries& entries,
                           Row row) {
  const Channel channel = graph.At(row, entries[row]);
  return graph.IsUp(channel) &&
         ranks.of[channel] > RankAt(graph, ranks, entries, graph.To(channel));
}

// One object serves many columns in turn, so that Compute() need not allocate.
class Reachability {
 public:
  explicit Reachability(const Graph& graph) : graph_(graph) {}

  // Finds the switches whose route reaches `target` using only hops that `accept(row, channel)`
  // allows. `accept` is called only for channels that have a cable.
  template <typename Accept>
  void Compute(const Entries& entries, Target target, Accept accept) {
    state_.assign(graph_.rows(), State::kUnknown);
    reaching_.clear();
    failing_.clear();
    const bool ends_well = entries[target.row] == target.port;
    Record(target.row, ends_well);
    for (Row start = 0; start < graph_.rows(); ++start) {
      Row row = start;
      while (state_[row] == State::kUnknown) {
        state_[row] = State::kFails;  // Provisional, and stops a walk that loops.
        path_.push_back(row);
        const Channel channel = graph_.At(row, entries[row]);
        if (graph_.usability(channel) != Usability::kNone && accept(row, channel))
          row = graph_.To(channel);
      }
      for (const bool reaches = Reaches(row); !path_.empty(); path_.pop_back()) {
        Record(path_.back(), reaches);
      }
    }
  }

  bool Reaches(Row row) const { return state_[row] == State::kReaches; }
  // The switches that reach the target. Each comes after its next hop, so the target is first.
  std::span<const Row> reaching() const { return reaching_; }
  std::span<const Row> failing() const { return failing_; }

  // Marks the switches that lie on a working route from a host to the target. None is marked unless
  // the target is a host.
  std::vector<bool> CarryingHostTraffic(const Entries& entries, Target target) const {
    std::vector<bool> carrying(graph_.rows());
    for (std::size_t i = target.is_host ? reaching_.size() : 0; i-- > 0;) {
      const Row row = reaching_[i];
      if (graph_.Hosts(row) > 0) carrying[row] = true;
      if (i > 0 && carrying[row]) carrying[graph_.To(graph_.At(row, entries[row]))] = true;
    }
    return carrying;
  }

 private:
  enum class State : std::uint8_t { kUnknown, kReaches, kFails };

  void Record(Row row, bool reaches) {
    state_[row] = reaches ? State::kReaches : State::kFails;
    (reaches ? reaching_ : failing_).push_back(row);
  }

  const Graph& graph_;
  std::vector<State> state_;
  std::vector<Row> path_;
  std::vector<Row> reaching_;
  std::vector<Row> failing_;
};

}  // namespace mapperd::routing
