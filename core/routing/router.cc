#include "core/routing/router.h"

#include "core/fabric/paths.h"
#include "core/routing/spread.h"

namespace mapperd {
namespace {

using namespace routing;

// How many next hops the trial passes may evaluate in all: about two seconds' work. The effort is
// counted and not timed, so that equal fabrics give equal routes.
constexpr std::size_t kSearchBudget = 1'500'000'000;
// The most up/down orders to try, for a fat tree and for any other topology.
constexpr std::size_t kMaxTreeOrders = 4;
constexpr std::size_t kMaxMeshOrders = 48;
// In each pass of SpreadByLoad(), every host in turn takes the paths with the fewest flows to other
// hosts. Each order gets the trial passes, and the best order gets the final passes.
constexpr int kTrialPasses = 2;
constexpr int kFinalPasses = 6;

// One way to route the hosts.
struct Candidate {
  UpDownOrder order;
  std::vector<HostColumn> columns;
  double score = -1;
};

// The mean bandwidth of a flow, as a share of the fastest link's rate, when each host i sends to
// host partner[i].
double MeanShare(const Graph& graph, std::span<const HostColumn> columns,
                 const std::vector<std::uint32_t>& partner) {
  std::vector<std::uint32_t> load(graph.channels());
  std::vector<Channel> crossed;
  std::vector<std::size_t> ends;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const HostColumn& to = columns[partner[i]];
    for (Row row = columns[i].target.row; row != to.target.row && to.entries[row] != kNoRoute;) {
      const Channel channel = graph.At(row, to.entries[row]);
      load[channel] += graph.Weight(channel);
      crossed.push_back(channel);
      row = graph.To(channel);
    }
    ends.push_back(crossed.size());
  }
  double sum = 0;
  std::size_t hop = 0;
  for (const std::size_t end : ends) {
    std::uint32_t worst = Graph::kFastest;
    for (; hop < end; ++hop) worst = std::max(worst, load[crossed[hop]]);
    sum += static_cast<double>(Graph::kFastest) / worst;
  }
  return sum / static_cast<double>(columns.size());
}

// The router's own estimate of how well routes would carry jobs, for choosing among candidates. It
// simulates random permutations and shifts. Unlike the verifier's balance scores, it accounts for
// link rates. Higher is better. `columns` must hold every host, in leaf order.
double ScoreHostColumns(const Graph& graph, std::span<const HostColumn> columns) {
  if (columns.empty()) return 0;
  constexpr std::size_t kFlows = 100'000;  // Resolves scores that differ by 0.002.
  constexpr double kShiftWeight = 0.25;    // Few jobs have the whole fabric in rank order.
  const std::size_t patterns = std::clamp<std::size_t>(kFlows / columns.size(), 8, 400);
  double sum = 0;
  for (std::size_t pattern = 0; pattern < patterns; ++pattern) {
    std::vector<std::uint32_t> partner = Indices(columns.size());
    std::vector<std::uint32_t> ranks = partner;
    for (std::size_t i = partner.size(); i > 1; --i) {
      std::swap(partner[i - 1], partner[TieBreakHash(pattern, i) % i]);
    }
    sum += MeanShare(graph, columns, partner);

    // A scheduler may hand out the leaves in any order, so half of the shifts shuffle the leaves.
    if (pattern % 2 == 1) {
      std::ranges::sort(ranks, {}, [&](std::uint32_t host) {
        return std::pair(TieBreakHash(pattern, columns[host].target.row), host);
      });
    }
    const std::size_t shift = TieBreakHash(pattern, 0);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      partner[ranks[i]] = ranks[(i + shift) % ranks.size()];
    }
    sum += kShiftWeight * MeanShare(graph, columns, partner);
  }
  return sum / static_cast<double>(patterns);
}

// Tries several up/down orders and ways of spreading the load, as many as the fabric's size allows,
// and keeps the candidate with the best score.
class RoutingSearch {
 public:
  RoutingSearch(const Fabric& fabric, ParallelFor parallel)
      : fabric_(fabric),
        parallel_(parallel),
        graph_(fabric),
        tiers_(Tiers(graph_)),
        hosts_(HostsInLeafOrder(fabric)) {
    for (const EndPort* host : hosts_) {
      empty_columns_.push_back({.target = {*host->row, host->switch_port, true},
                                .index = static_cast<std::uint32_t>(empty_columns_.size())});
    }
  }

  Routing InAnyOrder() {
    const std::size_t pass = 1 + hosts_.size() * graph_.cable_ends();
    const std::size_t limit = tiers_.empty() ? kMaxMeshOrders : kMaxTreeOrders;
    return BestOf(ProposeOrders(
        graph_, tiers_, std::clamp<std::size_t>(kSearchBudget / (pass * kTrialPasses), 1, limit)));
  }

  Routing InOrder(std::span<const Guid> order) {
    return BestOf({RepairOrder(graph_, RowsOf(fabric_, order))});
  }

 private:
  Routing BestOf(std::vector<UpDownOrder> orders) {
    if (orders.empty()) orders.emplace_back();
    Candidate best;
    const auto consider = [&](Candidate candidate) {
      if (candidate.score > best.score) best = std::move(candidate);
    };
    if (!tiers_.empty()) {
      const IntactTree tree(graph_, tiers_);
      for (const UpDownOrder& order : orders) {
        Candidate candidate{.order = order, .columns = NumberedByLeaf(tree)};
        const bool displaced =
            RouteDModK(graph_, RanksOf(graph_, order), tree, candidate.columns, parallel_);
        if (!displaced && IsUniform(tree)) return Finish(std::move(candidate));  // Already optimal.
        candidate.score = ScoreHostColumns(graph_, candidate.columns);
        consider(std::move(candidate));
      }
    }
    std::vector<double> scores(orders.size());
    if (orders.size() > 1) {
      parallel_(orders.size(), [&](std::size_t i) {
        scores[i] = ByLoad(orders[i], empty_columns_, kTrialPasses).score;
      });
    }
    // The passes reach different local optima from empty columns and from the D-mod-k routes, so
    // try both.
    std::vector<Candidate> starts = {
        {orders[std::ranges::max_element(scores) - scores.begin()], empty_columns_}};
    if (!tiers_.empty()) starts.push_back(best);
    parallel_(starts.size(), [&](std::size_t i) {
      starts[i] = ByLoad(starts[i].order, std::move(starts[i].columns), kFinalPasses);
    });
    for (Candidate& candidate : starts) consider(std::move(candidate));
    return Finish(std::move(best));
  }

  Candidate ByLoad(const UpDownOrder& order, std::vector<HostColumn> columns, int passes) const {
    SpreadByLoad(graph_, RanksOf(graph_, order), columns, passes);
    const double score = ScoreHostColumns(graph_, columns);
    return {order, std::move(columns), score};
  }

  // Numbers the hosts for D-mod-k. A leaf that is nearly full is numbered as if it were full. A
  // host's position on its leaf then decides its uplink, so shift patterns are free of contention
  // in whatever order a job has its leaves.
  std::vector<HostColumn> NumberedByLeaf(const IntactTree& tree) const {
    std::vector<HostColumn> columns = empty_columns_;
    std::uint32_t next = 0;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      columns[i].index = next++;
      const Row leaf = columns[i].target.row;
      const std::size_t uplinks = tree.Uplinks(leaf);
      const bool last = i + 1 == columns.size() || columns[i + 1].target.row != leaf;
      if (last && graph_.Hosts(leaf) < uplinks && 4 * graph_.Hosts(leaf) >= 3 * uplinks) {
        next += uplinks - graph_.Hosts(leaf);
      }
    }
    return columns;
  }

  // Whether all links have the same rate, and each leaf's hosts share its uplinks evenly.
  bool IsUniform(const IntactTree& tree) const {
    for (Row row = 0; row < graph_.rows(); ++row) {
      std::size_t uplinks = 0;
      for (const Channel channel : graph_.Cables(row)) {
        if (graph_.Weight(channel) != Graph::kFastest) return false;
        uplinks += tiers_[graph_.To(channel)] >= tiers_[row];
      }
      if (uplinks != tree.Uplinks(row)) return false;
      if (graph_.Hosts(row) % std::max<std::size_t>(uplinks, 1) != 0) return false;
    }
    return true;
  }

  // Adds the routes to switches, to aggregation nodes, and to the extra LIDs of hosts with an LMC.
  Routing Finish(Candidate chosen) const {
    Routes routes{.switches = {fabric_.switches().begin(), fabric_.switches().end()},
                  .destinations = DestinationsOf(fabric_)};
    routes.columns.resize(routes.destinations.size());
    for (std::size_t i = 0; i < hosts_.size(); ++i) {
      routes.columns[*routes.IndexOf({hosts_[i]->guid})] =
          MakeColumn(std::move(chosen.columns[i].entries));
    }
    const std::vector<Target> targets = TargetsOf(fabric_, routes.destinations);
    std::vector<std::vector<std::uint32_t>> lacking(graph_.rows());
    for (std::uint32_t i = 0; i < targets.size(); ++i) {
      if (!routes.columns[i]) lacking[targets[i].row].push_back(i);
    }
    constexpr Row kJobs = 16;
    const Ranks ranks = RanksOf(graph_, chosen.order);
    parallel_(kJobs, [&](std::size_t job) {
      ShortestPaths choices(graph_, ranks);
      for (Row row = job; row < graph_.rows(); row += kJobs) {
        choices.SetTarget(row);
        for (const std::uint32_t i : lacking[row]) {
          const std::uint8_t offset = routes.destinations[i].offset;
          const Entries* base = offset > 0 ? routes.columns[i - offset].get() : nullptr;
          routes.columns[i] = MakeColumn(
              RotatedEntries(graph_, ranks, choices, targets[i], base, base ? offset : i));
        }
      }
    });
    const std::vector<Guid> order = GuidsOf(fabric_, chosen.order);
    return {.routes = routes, .homes = routes.columns, .order = order, .home_order = order};
  }

  const Fabric& fabric_;
  const ParallelFor parallel_;
  const Graph graph_;
  const std::vector<int> tiers_;
  const std::vector<const EndPort*> hosts_;
  std::vector<HostColumn> empty_columns_;  // One for each host, with no entries.
};

}  // namespace

Routing RouteFabric(const Fabric& fabric, ParallelFor parallel) {
  return RoutingSearch(fabric, parallel).InAnyOrder();
}

Routing RouteInOrder(const Fabric& fabric, std::span<const Guid> order, ParallelFor parallel) {
  return RoutingSearch(fabric, parallel).InOrder(order);
}

}  // namespace mapperd
