#include "core/routing/router.h"

#include "core/fabric/paths.h"
#include "core/routing/score.h"
#include "core/routing/spread.h"

namespace mapperd {
namespace {

using namespace routing;

// How many choices the search may weigh in all, counted rather than timed: about two seconds.
constexpr std::size_t kBudget = 1'500'000'000;
constexpr int kTrialPasses = 2;
constexpr int kFinalPasses = 6;

// One way to route the hosts.
struct Candidate {
  Order order;
  std::vector<Draft> drafts;
  double merit = -1;
};

// Tries several orders and ways of spreading, as many as the fabric's size allows.
class Search {
 public:
  Search(const Fabric& fabric, ParallelFor parallel)
      : fabric_(fabric),
        parallel_(parallel),
        graph_(fabric),
        tiers_(Tiers(graph_)),
        hosts_(HostsInLeafOrder(fabric)) {
    for (const EndPort* host : hosts_) {
      blank_.push_back({.target = {*host->row, host->switch_port, true},
                        .index = static_cast<std::uint32_t>(blank_.size())});
    }
  }

  Routing InAnyOrder() {
    const std::size_t pass = 1 + hosts_.size() * graph_.cable_ends();
    const std::size_t most = tiers_.empty() ? 48 : 4;
    return Among(ProposeOrders(graph_, tiers_,
                               std::clamp<std::size_t>(kBudget / (pass * kTrialPasses), 1, most)));
  }

  Routing InOrder(std::span<const Guid> order) {
    return Among({MendOrder(graph_, RowsOf(fabric_, order))});
  }

 private:
  Routing Among(std::vector<Order> orders) {
    if (orders.empty()) orders.emplace_back();
    Candidate best;
    const auto consider = [&](Candidate candidate) {
      if (candidate.merit > best.merit) best = std::move(candidate);
    };
    if (!tiers_.empty()) {
      const IntactTree tree(graph_, tiers_);
      for (const Order& order : orders) {
        Candidate candidate{.order = order, .drafts = NumberedByLeaf(tree)};
        const bool displaced =
            FollowTree(graph_, RanksOf(graph_, order), tree, candidate.drafts, parallel_);
        if (!displaced && IsUniform(tree)) return Finish(std::move(candidate));  // None is better.
        candidate.merit = Merit(graph_, candidate.drafts);
        consider(std::move(candidate));
      }
    }
    std::vector<double> merits(orders.size());
    if (orders.size() > 1) {
      parallel_(orders.size(),
                [&](std::size_t i) { merits[i] = ByLoad(orders[i], blank_, kTrialPasses).merit; });
    }
    // Passes settle in different places from nothing and from the tree's routes.
    std::vector<Candidate> starts = {
        {orders[std::ranges::max_element(merits) - merits.begin()], blank_}};
    if (!tiers_.empty()) starts.push_back(best);
    parallel_(starts.size(), [&](std::size_t i) {
      starts[i] = ByLoad(starts[i].order, std::move(starts[i].drafts), kFinalPasses);
    });
    for (Candidate& candidate : starts) consider(std::move(candidate));
    return Finish(std::move(best));
  }

  Candidate ByLoad(const Order& order, std::vector<Draft> drafts, int passes) const {
    SpreadByLoad(graph_, RanksOf(graph_, order), drafts, passes);
    const double merit = Merit(graph_, drafts);
    return {order, std::move(drafts), merit};
  }

  // A leaf that is nearly full is numbered as if it were, so that a host's place on its leaf
  // decides its uplink, and shifts run clear in whatever order a job has its leaves.
  std::vector<Draft> NumberedByLeaf(const IntactTree& tree) const {
    std::vector<Draft> drafts = blank_;
    std::uint32_t next = 0;
    for (std::size_t i = 0; i < drafts.size(); ++i) {
      drafts[i].index = next++;
      const Row leaf = drafts[i].target.row;
      const std::size_t uplinks = tree.Uplinks(leaf);
      const bool last = i + 1 == drafts.size() || drafts[i + 1].target.row != leaf;
      if (last && graph_.Hosts(leaf) < uplinks && 4 * graph_.Hosts(leaf) >= 3 * uplinks) {
        next += uplinks - graph_.Hosts(leaf);
      }
    }
    return drafts;
  }

  // Whether all links are alike, and each leaf's hosts share its uplinks evenly.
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

  // Adds the routes to switches, to aggregation nodes and to the hosts' further LIDs.
  Routing Finish(Candidate chosen) const {
    Routes routes{.switches = {fabric_.switches().begin(), fabric_.switches().end()},
                  .destinations = DestinationsOf(fabric_)};
    routes.columns.resize(routes.destinations.size());
    for (std::size_t i = 0; i < hosts_.size(); ++i) {
      routes.columns[*routes.IndexOf({hosts_[i]->guid})] =
          MakeColumn(std::move(chosen.drafts[i].entries));
    }
    const std::vector<Target> targets = TargetsOf(fabric_, routes.destinations);
    std::vector<std::vector<std::uint32_t>> lacking(graph_.rows());
    for (std::uint32_t i = 0; i < targets.size(); ++i) {
      if (!routes.columns[i]) lacking[targets[i].row].push_back(i);
    }
    constexpr Row kJobs = 16;
    const Ranks ranks = RanksOf(graph_, chosen.order);
    parallel_(kJobs, [&](std::size_t job) {
      Choices choices(graph_, ranks);
      for (Row row = job; row < graph_.rows(); row += kJobs) {
        choices.Aim(row);
        for (const std::uint32_t i : lacking[row]) {
          const std::uint8_t offset = routes.destinations[i].offset;
          const Entries* base = offset > 0 ? routes.columns[i - offset].get() : nullptr;
          routes.columns[i] =
              MakeColumn(Rotate(graph_, ranks, choices, targets[i], base, base ? offset : i));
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
  std::vector<Draft> blank_;  // One for each of the hosts, with no entries.
};

}  // namespace

Routing RouteFabric(const Fabric& fabric, ParallelFor parallel) {
  return Search(fabric, parallel).InAnyOrder();
}

Routing RouteInOrder(const Fabric& fabric, std::span<const Guid> order, ParallelFor parallel) {
  return Search(fabric, parallel).InOrder(order);
}

}  // namespace mapperd
