// Mends one column at a time: routes that work stay, and the others join them.
#pragma once

#include <vector>

#include "core/routing/reachability.h"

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

  // Likewise, for a column that was mended under these ranks, which come from an order, before the
  // channels in `lost` got worse. It looks only at the switches that send into those.
  Column MendLoss(const Column& column, const Entries& home, Target target,
                  std::span<const Channel> lost);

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
    Key best_offer = kNoWay;  // While it is not settled.
  };

  void Begin(const Entries& entries, Target target);
  void Unsettle(Row row);
  Onward& OnwardOf(Row row);
  Onward Through(Channel channel);
  Key KeyOf(Channel channel, Greed greed);
  bool Attach(const Entries& home, Target target, Greed greed);
  Channel Choose(Row row, Key key, Greed greed, PortNum home);
  Column Finish(const Column& column, Target target);
  void Charge(const Entries& entries, Row source, std::int64_t sign);

  const Graph& graph_;
  const Ranks& ranks_;
  const Use worst_kept_;
  const std::vector<Row> component_;
  Arrivals arrivals_;
  std::vector<std::int64_t> price_;  // Load times weight.
  bool met_impasse_ = false;

  // The column in hand. A switch's Onward is worked out when first asked for, and holds while its
  // stamp is the current one.
  Entries entries_;
  std::vector<Row> unsettled_;
  std::vector<Onward> onward_;
  std::vector<std::uint32_t> stamps_;
  std::uint32_t stamp_ = 0;
};

}  // namespace mapperd::routing
