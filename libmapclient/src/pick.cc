// Implements mapc_snapshot_pick, which chooses the healthy hosts that are closest to a job's hosts.
#include <map>
#include <span>

#include "libmapclient/src/records.h"

namespace mapclient {
namespace {

// Distances between hosts in a tree, in links.
constexpr std::uint64_t kOnOneLeaf = 2, kInOnePod = 4, kAcrossPods = 6;

struct Host {
  std::uint32_t index = 0;
  layout::Place place;
  std::uint64_t cost = 0;  // The sum of its distances to the near hosts.
};
using Hosts = std::span<const Host>;

// Splits `hosts` into consecutive groups that have the same `key`.
std::vector<Hosts> GroupBy(Hosts hosts, std::uint32_t layout::Place::* key) {
  std::vector<Hosts> groups;
  for (std::size_t begin = 0, end = 1; begin < hosts.size(); ++end) {
    if (end < hosts.size() && hosts[end].place.*key == hosts[begin].place.*key) continue;
    groups.push_back(hosts.subspan(begin, end - begin));
    begin = end;
  }
  return groups;
}

// Appends each host in `indexes` that is not yet `seen`, is cabled to a switch, and passes
// `wanted`. Sorts `hosts` by their place's order.
mapc_status CollectHosts(const mapc_snapshot& snapshot, std::span<const std::uint32_t> indexes,
                         bool (*wanted)(std::uint32_t state), std::vector<bool>& seen,
                         std::vector<Host>& hosts) {
  for (const std::uint32_t index : indexes) {
    layout::Host host;
    MAPC_RETURN_IF_ERROR(ReadHost(snapshot, index, host));
    MAPC_READ(state, HostStateOf(snapshot, host));
    MAPC_READ(place, ReadIfAny<layout::Place>(snapshot.hosts, Kind::kPlaces, index));
    if (!seen[index] && wanted(state) && place.leaf != kNone) hosts.push_back({index, place});
    seen[index] = true;
  }
  std::ranges::sort(hosts, {}, [](const Host& host) { return host.place.order; });
  return MAPC_OK;
}

void CostInTree(Hosts near, std::vector<Host>& candidates) {
  std::map<std::uint32_t, std::uint64_t> on_leaf, in_pod;
  for (const Hosts leaf : GroupBy(near, &layout::Place::leaf)) {
    on_leaf[leaf[0].place.leaf] = leaf.size();
    in_pod[leaf[0].place.pod] += leaf.size();
  }
  for (const Hosts leaf : GroupBy(candidates, &layout::Place::leaf)) {
    const layout::Place& place = leaf[0].place;
    const std::uint64_t same_leaf = on_leaf[place.leaf];
    const std::uint64_t same_pod = place.pod == kNone ? same_leaf : in_pod[place.pod];
    for (const Host& host : leaf) {
      candidates[&host - candidates.data()].cost = kOnOneLeaf * same_leaf +
                                                   kInOnePod * (same_pod - same_leaf) +
                                                   kAcrossPods * (near.size() - same_pod);
    }
  }
}

// Computes the costs from the routes, assuming that all the hosts on a leaf are equally far. Drops
// the candidates that have no route to a near host.
mapc_status CostByRoutes(const mapc_snapshot& snapshot, Hosts near, std::vector<Host>& candidates) {
  const std::vector<Hosts> targets = GroupBy(near, &layout::Place::leaf);
  std::vector<Host> reachable;
  for (const Hosts leaf : GroupBy(candidates, &layout::Place::leaf)) {
    std::uint64_t cost = 0;
    mapc_status status = MAPC_OK;
    for (std::size_t i = 0; i < targets.size() && status == MAPC_OK; ++i) {
      std::uint32_t hops = 0;
      status = mapc_snapshot_distance(&snapshot, leaf[0].index, targets[i][0].index, &hops);
      cost += hops * targets[i].size();
    }
    if (status == MAPC_ERR_UNREACHABLE) continue;
    if (status != MAPC_OK) return status;
    for (const Host& host : leaf) reachable.push_back({host.index, host.place, cost});
  }
  candidates = std::move(reachable);
  return MAPC_OK;
}

// The tied hosts in one pod. Taking the fullest leaves first gives the most pairs that share a
// leaf.
class Pod {
 public:
  explicit Pod(Hosts hosts) : size_(hosts.size()), leaves_(GroupBy(hosts, &layout::Place::leaf)) {
    std::ranges::stable_sort(leaves_, std::greater(), &Hosts::size);
  }

  std::size_t size() const { return size_; }

  std::int64_t PairsOnALeaf(std::size_t count) const {
    std::int64_t pairs = 0;
    for (const Hosts leaf : leaves_) {
      const std::size_t taken = std::min(count, leaf.size());
      pairs += taken * (taken - 1) / 2;
      count -= taken;
    }
    return pairs;
  }

  void Take(std::size_t count, std::vector<Host>& picked) const {
    for (const Hosts leaf : leaves_) {
      const Hosts taken = leaf.first(std::min(count, leaf.size()));
      picked.insert(picked.end(), taken.begin(), taken.end());
      count -= taken.size();
    }
  }

 private:
  std::size_t size_;
  std::vector<Hosts> leaves_;
};

// Picks `count` of the `tied` hosts. The first goal is the most pairs that share a pod. That is met
// by taking the largest pods whole, and the remainder from any one other pod. The second goal is
// the most pairs that share a leaf. It decides which pods of equal size are taken whole, and which
// pod supplies the remainder.
void BreakTies(Hosts tied, std::size_t count, std::vector<Host>& picked) {
  std::vector<Pod> pods;
  for (const Hosts hosts : GroupBy(tied, &layout::Place::pod)) pods.emplace_back(hosts);
  const auto whole_pairs = [&](std::size_t i) { return pods[i].PairsOnALeaf(pods[i].size()); };
  std::ranges::stable_sort(pods, std::greater(), [](const Pod& pod) {
    return std::pair(pod.size(), pod.PairsOnALeaf(pod.size()));
  });
  std::size_t whole = 0;
  while (whole < pods.size() && pods[whole].size() <= count) count -= pods[whole++].size();
  if (count > 0) {
    // A pod that was to be taken whole can supply the remainder instead, if the next pod is as
    // large and takes its place.
    const auto score = [&](std::size_t i) -> std::int64_t {
      if (pods[i].size() < count || pods[i].size() > pods[whole].size()) return INT64_MIN;
      return pods[i].PairsOnALeaf(count) + (i < whole ? whole_pairs(whole) - whole_pairs(i) : 0);
    };
    std::size_t best = whole;
    for (std::size_t i = 0; i < pods.size(); ++i) {
      if (score(i) > score(best)) best = i;
    }
    std::swap(pods[best], pods[whole]);
    pods[whole].Take(count, picked);
  }
  for (const Pod& pod : std::span(pods).first(whole)) pod.Take(pod.size(), picked);
}

std::vector<Host> Closest(Hosts candidates, std::size_t count) {
  if (count == 0) return {};
  std::vector<std::uint64_t> costs(candidates.size());
  std::ranges::transform(candidates, costs.begin(), &Host::cost);
  std::ranges::nth_element(costs, costs.begin() + count - 1);
  std::vector<Host> picked, tied;
  for (const Host& host : candidates) {
    if (host.cost <= costs[count - 1])
      (host.cost < costs[count - 1] ? picked : tied).push_back(host);
  }
  BreakTies(tied, count - picked.size(), picked);
  std::ranges::sort(picked, {}, [](const Host& host) { return host.place.order; });
  return picked;
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_snapshot_pick(const mapc_snapshot* snapshot, const uint32_t* near,
                               size_t near_count, const uint32_t* from, size_t from_count,
                               size_t count, uint32_t* picked, size_t* available) {
  if (!snapshot || (near_count > 0 && !near) || (count > 0 && !picked)) return MAPC_ERR_INVALID;
  return Guarded([&] {
    std::vector<bool> seen(snapshot->hosts.Count(Kind::kHosts));
    std::vector<std::uint32_t> all(from ? 0 : seen.size());
    for (std::uint32_t i = 0; i < all.size(); ++i) all[i] = i;
    const auto has_link = [](std::uint32_t state) { return state != MAPC_HOST_DOWN; };
    const auto is_up = [](std::uint32_t state) { return state == MAPC_HOST_UP; };
    std::vector<Host> near_hosts, candidates;
    const std::span<const std::uint32_t> offered = from ? std::span(from, from_count) : all;
    MAPC_RETURN_IF_ERROR(CollectHosts(*snapshot, {near, near_count}, has_link, seen, near_hosts));
    MAPC_RETURN_IF_ERROR(CollectHosts(*snapshot, offered, is_up, seen, candidates));
    if (std::ranges::any_of(candidates, [](const Host& host) { return host.place.pod != kNone; })) {
      CostInTree(near_hosts, candidates);
    } else {
      MAPC_RETURN_IF_ERROR(CostByRoutes(*snapshot, near_hosts, candidates));
    }
    if (available) *available = candidates.size();
    if (candidates.size() < count) return MAPC_ERR_TOO_FEW;
    std::ranges::transform(Closest(candidates, count), picked, &Host::index);
    return MAPC_OK;
  });
}
