// The channel dependency graph of one lane. A packet that holds one channel waits for the next, so
// each turn that some route takes is an edge, and a cycle is a credit loop.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/fabric/routes.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

// Every call takes the wiring, which must keep its numbering. Its cables may change, if the turns
// from a changed channel are removed under the old wiring and added under the new.
class TurnGraph {
 public:
  TurnGraph() = default;
  explicit TurnGraph(const Wiring& wiring) : uses_(wiring.turns()) {}

  // Counts one use more, or one fewer, of the turn from the live channel `from` to the next
  // switch's `port`.
  void Add(const Wiring& wiring, ChannelId from, PortNum port) {
    const Channel& channel = wiring[from];
    ++uses_[channel.TurnTo(port)];
    if (!cyclic_.empty()) stale_ = true;
    if (stale_ || rank_[from] < rank_[wiring.IdOf(channel.to, port)]) return;
    if (against_.empty() || against_.back() != from) against_.push_back(from);
    stale_ = against_.size() > wiring.channels();
  }
  void Remove(const Wiring& wiring, ChannelId from, PortNum port) {
    --uses_[wiring[from].TurnTo(port)];
    if (!cyclic_.empty()) stale_ = true;
  }

  // Adds the turn of every entry that leads to a switch. Returns how many each column has.
  std::vector<Row> AddColumns(const Wiring& wiring, std::span<const Column> columns);

  // The channels that lie on a cycle, ascending, until the next change. Nearly free if there were
  // none at the last call and the turns added since then fit, or nearly fit, the order found then.
  std::span<const ChannelId> Cyclic(const Wiring& wiring);

  // A shortest cycle through `start`, which must lie on one.
  std::vector<PortId> CycleThrough(const Wiring& wiring, ChannelId start) const;

 private:
  std::optional<ChannelId> Next(const Wiring& wiring, ChannelId from, std::uint32_t& cursor) const;
  bool MendRanks(const Wiring& wiring);
  void Analyse(const Wiring& wiring);

  std::vector<std::uint32_t> uses_;  // By turn.
  bool stale_ = true;                // If so, the rest means nothing.
  std::vector<ChannelId> cyclic_;
  // Without cycles, every turn leads to a higher rank, but for some from the channels in against_.
  std::vector<std::uint64_t> rank_;
  std::vector<ChannelId> against_;
};

}  // namespace mapperd::verify
