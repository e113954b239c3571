// The one rule against credit loops: every channel has a rank, and a packet may turn from one
// channel into another only if the rank does not fall.
#pragma once

#include <bit>
#include <vector>

#include "core/routing/graph.h"
#include "core/routing/up_down_order.h"

namespace mapperd::routing {

using Rank = std::uint32_t;
inline constexpr Rank kAnyTurn = ~Rank{0};  // Stands for the way out of a route's last switch.

struct Ranks {
  std::vector<Rank> of;  // By channel.
  // Channels that already lie on a credit loop together share a rank. Turns among them are then
  // allowed, which draws no other channel into a loop but no longer rules out a forwarding loop.
  bool has_loops = false;
};

// Pairs of channels that some route takes one after the other.
class Turns {
 public:
  explicit Turns(const Graph& graph)
      : graph_(&graph), words_((graph.stride() + 63) / 64), bits_(graph.channels() * words_) {}

  void Add(Channel in, PortNum out) {
    bits_[in * words_ + Raw(out) / 64] |= std::uint64_t{1} << Raw(out) % 64;
  }
  // Adds the turns of every entry, whether or not its packets arrive.
  void AddAll(const Entries& entries);
  // Adds the turns of a spanning tree, in which each switch hangs off its earliest neighbour.
  void AddTree(const Order& order);

  // Calls `visit(out)` for each turn from `in`.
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
  const Graph* graph_;
  std::size_t words_;
  std::vector<std::uint64_t> bits_;
};

// The ranks that allow exactly the up-then-down routes of `order`.
Ranks RanksOf(const Graph& graph, const Order& order);

// Ranks that allow all of `turns`, and stay close to `preferred`: equivalent, if those allow them.
Ranks Bend(const Ranks& preferred, const Turns& turns);

}  // namespace mapperd::routing
