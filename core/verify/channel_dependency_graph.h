// The channel dependency graph (CDG) of one virtual lane. Its vertices are channels. A packet that
// holds one channel waits for the next, so each turn that some route takes is an edge. A cycle is a
// credit loop (Dally and Seitz).
//
// The graph keeps a topological order of the channels, so that most changes need no new search.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/fabric/routes.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

// Every call takes the wiring, whose numbering must not change. Its cables may change, provided
// that the turns from a changed channel are removed under the old wiring and added under the new.
class ChannelDependencyGraph {
 public:
  ChannelDependencyGraph() = default;
  explicit ChannelDependencyGraph(const Wiring& wiring) : uses_(wiring.turns()) {}

  // Add() and Remove() change the use count of the turn from the live channel `from` into `port` of
  // the next switch.
  void Add(const Wiring& wiring, ChannelId from, PortNum port) {
    const Channel& channel = wiring[from];
    ++uses_[channel.TurnTo(port)];
    if (!cyclic_.empty()) stale_ = true;
    if (stale_ || rank_[from] < rank_[wiring.IdOf(channel.to, port)]) return;
    if (out_of_order_.empty() || out_of_order_.back() != from) out_of_order_.push_back(from);
    stale_ = out_of_order_.size() > wiring.channels();
  }
  void Remove(const Wiring& wiring, ChannelId from, PortNum port) {
    --uses_[wiring[from].TurnTo(port)];
    if (!cyclic_.empty()) stale_ = true;
  }

  // Adds the turn of every entry that leads to a switch. Returns the number of such entries in each
  // column.
  std::vector<Row> AddColumns(const Wiring& wiring, std::span<const Column> columns);

  // The channels that lie on a cycle, ascending. The span is valid until the next change. The call
  // is nearly free if the last call found no cycle, and the turns added since then fit, or nearly
  // fit, the topological order found then.
  std::span<const ChannelId> Cyclic(const Wiring& wiring);

  // A shortest cycle through `start`, which must lie on one.
  std::vector<PortId> CycleThrough(const Wiring& wiring, ChannelId start) const;

 private:
  std::optional<ChannelId> Next(const Wiring& wiring, ChannelId from, std::uint32_t& cursor) const;
  bool RepairRanks(const Wiring& wiring);
  void Recompute(const Wiring& wiring);

  std::vector<std::uint32_t> uses_;  // The use count of each turn.
  bool stale_ = true;                // If true, the members below are invalid.
  std::vector<ChannelId> cyclic_;
  // The topological order. If there is no cycle, every turn leads to a higher rank, except for some
  // turns from the channels in `out_of_order_`.
  std::vector<std::uint64_t> rank_;
  std::vector<ChannelId> out_of_order_;
};

}  // namespace mapperd::verify
