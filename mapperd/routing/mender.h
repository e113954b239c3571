// Mends one column at a time: routes that work stay, and the others join them.
#pragma once

#include <vector>

#include "mapperd/routing/arrivals.h"

namespace mapperd::routing {

class Mender {
 public:
  // A route is kept if it is legal and uses no channel worse than `worst_kept`.
  Mender(const Graph& graph, const Ranks& ranks, Use worst_kept);

  // Counts a column's flows as load. Without this, only the flows that Mend() displaces count,
  // which spreads them evenly.
  void CountLoad(const Entries& entries, Target target);

  // Returns `column` itself if nothing changes. A displaced route takes a legal shortest way over
  // good links, else over any: `home`'s if that is one, else its present one, else the least
  // loaded. A switch that no cable joins to the target keeps its entry, for the target's return.
  Column Mend(const Column& column, const Entries& home, Target target);

  // Whether a switch was left with no route though cables join it to a target. It never is when the
  // ranks come from an order.
  bool met_impasse() const { return met_impasse_; }

 private:
  // What a switch looks for first: the shortest way, or the one that leaves the most turns open to
  // those behind it.
  enum class Greed { kShortest, kWidest };
  using Key = std::uint64_t;  // Lower is better.
  static constexpr Key kNoWay = ~Key{0};

  // The route from one switch on.
  struct Onward {
    bool settled = false;
    bool tainted = false;  // It uses a link that is not good.
    std::uint32_t distance = 0;
    Rank rank = kAnyTurn;
    std::int64_t cost = 0;
  };

  Onward Through(Channel channel) const;
  Key KeyOf(Channel channel, Greed greed) const;
  void KeepArriving(const Entries& entries, const std::vector<bool>* only);
  bool Attach(Entries& entries, const Entries& home, Target target, Greed greed);
  Channel Choose(Row row, Key key, Greed greed, PortNum home, PortNum present) const;
  void Charge(const Entries& entries, Row source, std::int64_t sign);

  const Graph& graph_;
  const Ranks& ranks_;
  const Use worst_kept_;
  const std::vector<Row> component_;
  Arrivals arrivals_;
  std::vector<Onward> onward_;
  std::vector<Row> unsettled_;
  std::vector<Key> best_key_;
  std::vector<std::int64_t> price_;  // Load times weight.
  std::uint64_t columns_mended_ = 0;
  bool met_impasse_ = false;
};

}  // namespace mapperd::routing
