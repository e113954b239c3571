// The rule that prevents credit loops. Every channel has a rank, and a packet may turn from one
// channel into another only if the rank does not fall. The ranks are thus a topological order of
// the channel dependency graph (CDG), which therefore has no cycle (Dally and Seitz).
//
// Ranks usually come from an up/down order. To keep routes that no such order allows, they can
// instead be fitted to the turns that those routes take.
#pragma once

#include <bit>
#include <vector>

#include "core/routing/graph.h"
#include "core/routing/up_down_order.h"

namespace mapperd::routing {

using Rank = std::uint32_t;
inline constexpr Rank kAnyTurn = ~Rank{0};  // The rank of the exit from a route's last switch.

struct Ranks {
  std::vector<Rank> of;  // Indexed by channel.
  // True if the ranks were fitted to turns that already form a credit loop. The channels on such a
  // loop share one rank, so turns among them are allowed. That draws no other channel into a loop,
  // but the ranks no longer rule out a forwarding loop.
  bool has_loops = false;
};

// A set of turns, which are the edges of a CDG. A turn is a pair of channels that some route takes
// one after the other.
class TurnSet {
 public:
  explicit TurnSet(const Graph& graph)
      : graph_(&graph), words_((graph.stride() + 63) / 64), bits_(graph.channels() * words_) {}
  // The turns of every entry in `columns`, whether or not its packets arrive.
  TurnSet(const Graph& graph, std::span<const Column> columns) : TurnSet(graph) {
    for (const Column& column : columns) AddAll(*column);
  }

  void Add(Channel in, PortNum out) {
    bits_[in * words_ + Raw(out) / 64] |= std::uint64_t{1} << Raw(out) % 64;
  }

  // Adds every turn of a spanning tree, in which each switch's parent is its earliest neighbour.
  void AddTree(const UpDownOrder& order);

  // Calls `visit(out)` for each turn from the channel `in` to a channel `out`.
  template <typename Visit>
  void ForEach(Channel in, Visit visit) const {
    for (std::size_t word = 0; word < words_; ++word) {
      for (std::uint64_t bits = bits_[in * words_ + word]; bits != 0; bits &= bits - 1) {
        visit(graph_->At(graph_->To(in), static_cast<PortNum>(word * 64 + std::countr_zero(bits))));
      }
    }
  }
  std::size_t CountForbidden(const Ranks& ranks) const;

 private:
  void AddAll(const Entries& entries);

  const Graph* graph_;
  std::size_t words_;
  std::vector<std::uint64_t> bits_;
};

// The ranks that allow exactly the up*/down* routes of `order`.
Ranks RanksOf(const Graph& graph, const UpDownOrder& order);

// Returns ranks that allow all of `turns`, and stay close to `preferred`. If `preferred` already
// allows them all, the result is equivalent to it.
Ranks RanksAllowing(const Ranks& preferred, const TurnSet& turns);

}  // namespace mapperd::routing
