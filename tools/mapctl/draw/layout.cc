#include "tools/mapctl/draw/layout.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>

#include "core/fabric/hosts.h"
#include "core/routing/fat_tree.h"
#include "core/routing/locality.h"

namespace mapperd::mapctl::draw {
namespace {

using Rows = std::vector<Row>;

constexpr Row kSmallestRing = 4;  // Fewer switches read better in a line.

// Part `index` of `count` equal parts.
Span Part(Span whole, std::size_t index, std::size_t count) {
  return {whole.start + whole.width * index / count, whole.width / count};
}

// Divides the whole width in proportion to `sizes`, with gaps.
std::vector<Span> Divide(const std::vector<std::size_t>& sizes) {
  const double filled = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  const double gap = std::min(filled / sizes.size() / 6, 1.6);  // In switches' widths.
  const double total = filled + gap * (sizes.size() - 1);
  std::vector<Span> spans;
  spans.reserve(sizes.size());
  double start = 0;
  for (const std::size_t size : sizes) {
    spans.push_back({start / total, size / total});
    start += size + gap;
  }
  return spans;
}

class LayoutBuilder {
 public:
  explicit LayoutBuilder(const Fabric& fabric) : fabric_(fabric), graph_(fabric) {
    std::vector<std::string> names(graph_.rows());
    for (const Row row : by_name_) names[row] = DisplayName(fabric.SwitchAt(row));
    std::ranges::stable_sort(by_name_, NaturalLess, [&](Row row) -> auto& { return names[row]; });
    FindAdapters();
  }

  Layout Build() && {
    layout_.tiers = routing::DisplayTiers(graph_);
    layout_.ring = layout_.tiers.empty() && graph_.rows() >= kSmallestRing;
    layout_.tiers.resize(graph_.rows());
    layout_.spans.resize(graph_.rows());
    if (layout_.ring) {
      PlaceRing();
    } else {
      PlacePods();
      for (int tier = 2; !InTier(by_name_, tier).empty(); ++tier) PlacePlanes(tier);
    }
    return std::move(layout_);
  }

 private:
  void FindAdapters() {
    adapters_.resize(graph_.rows());
    for (const Node& node : fabric_.nodes()) {
      for (const Port& port : node.ports) {
        if (!port.peer || fabric_.RowOf(port.peer->node)) continue;
        const EndPort* end = fabric_.FindEndPort(fabric_.Find(*port.peer)->guid);
        if (end && end->role == EndPort::Role::kAggregation) continue;
        const std::optional<Row> row = fabric_.RowOf(node.guid);
        (row ? adapters_[*row] : loose_).push_back(*port.peer);
      }
    }
  }

  Rows InTier(const Rows& rows, int tier) const {
    Rows found;
    std::ranges::copy_if(rows, std::back_inserter(found),
                         [&](Row row) { return layout_.tiers[row] == tier; });
    return found;
  }

  std::set<Row> Below(Row row) const {
    std::set<Row> below;
    for (const routing::Channel channel : graph_.Cables(row)) {
      if (layout_.tiers[graph_.To(channel)] < layout_.tiers[row]) below.insert(graph_.To(channel));
    }
    return below;
  }

  // Returns the position centred above the switches below `row`, where its cables cross the fewest
  // others. A switch that serves most of `whole` gets the middle of `whole`. Such switches then tie
  // and stay in name order, even if a cable is missing.
  double PreferredCentre(Row row, Span whole) const {
    double least = 1;
    double most = 0;
    for (const Row below : Below(row)) {
      least = std::min(least, layout_.spans[below].start);
      most = std::max(most, layout_.spans[below].start + layout_.spans[below].width);
    }
    return most - least > whole.width * 0.6 ? whole.start + whole.width / 2 : (least + most) / 2;
  }

  void Spread(const Rows& rows, Span whole, std::size_t places) {
    for (std::size_t i = 0; i < rows.size(); ++i) layout_.spans[rows[i]] = Part(whole, i, places);
  }

  void AddStack(Row row, Span span) {
    if (!adapters_[row].empty()) layout_.stacks.push_back({row, adapters_[row], span});
  }

  void AddLooseStack(Span span) { layout_.stacks.push_back({std::nullopt, loose_, span}); }

  // Orders `leaves` so that leaves near each other in the fabric are adjacent.
  Rows ByLocality(const Rows& leaves) const {
    const std::vector<Locality> found = LocalityOf(fabric_, leaves);
    Rows ordered(leaves.size());
    for (std::size_t i = 0; i < leaves.size(); ++i) ordered[found[i].leaf] = leaves[i];
    return ordered;
  }

  // Returns the members of each pod, in name order.
  std::vector<Rows> FindPods() const {
    std::vector<std::optional<std::size_t>> pod_of(graph_.rows());
    std::size_t count = 0;
    Rows seeds = ByLocality(InTier(by_name_, 0));
    std::ranges::copy(InTier(by_name_, 1), std::back_inserter(seeds));
    for (const Row seed : seeds) {
      if (pod_of[seed]) continue;
      for (Rows open = {seed}; !open.empty();) {
        const Row row = open.back();
        open.pop_back();
        if (layout_.tiers[row] > 1 || pod_of[row]) continue;
        pod_of[row] = count;
        for (const routing::Channel channel : graph_.Cables(row))
          open.push_back(graph_.To(channel));
      }
      ++count;
    }
    std::vector<Rows> pods(count);
    for (const Row row : by_name_) {
      if (pod_of[row]) pods[*pod_of[row]].push_back(row);
    }
    return pods;
  }

  // Keeps the switches from `least_tier` up that have adapters. Their stacks are drawn beside those
  // of the leaves.
  Rows WithOwnStack(Rows rows, int least_tier) const {
    std::erase_if(
        rows, [&](Row row) { return layout_.tiers[row] < least_tier || adapters_[row].empty(); });
    return rows;
  }

  void PlacePods() {
    const std::vector<Rows> pods = FindPods();
    std::vector<std::size_t> sizes;
    sizes.reserve(pods.size() + 1);
    for (const Rows& pod : pods) {
      sizes.push_back(
          std::max(InTier(pod, 0).size() + WithOwnStack(pod, 1).size(), InTier(pod, 1).size()));
    }
    const Rows high = WithOwnStack(by_name_, 2);
    const std::size_t others = high.size() + !loose_.empty();
    if (others > 0) sizes.push_back(others);
    const std::vector<Span> spans = Divide(sizes);

    for (std::size_t i = 0; i < pods.size(); ++i) PlacePod(pods[i], spans[i]);
    for (std::size_t i = 0; i < high.size(); ++i) AddStack(high[i], Part(spans.back(), i, others));
    if (!loose_.empty()) AddLooseStack(Part(spans.back(), high.size(), others));
  }

  void PlacePod(const Rows& pod, Span span) {
    Rows floor = InTier(pod, 0);
    const Rows spines_with_hosts = WithOwnStack(pod, 1);
    Spread(floor, span, floor.size() + spines_with_hosts.size());
    std::ranges::copy(spines_with_hosts, std::back_inserter(floor));
    for (std::size_t i = 0; i < floor.size(); ++i) AddStack(floor[i], Part(span, i, floor.size()));

    Rows spines = InTier(pod, 1);
    std::ranges::stable_sort(spines, {}, [&](Row row) { return PreferredCentre(row, span); });
    Spread(spines, span, spines.size());
    layout_.groups.push_back({true, pod, span});
  }

  void PlacePlanes(int tier) {
    std::vector<Rows> planes;
    std::vector<std::set<Row>> served;  // For each plane, the switches below its first member.
    for (const Row row : InTier(by_name_, tier)) {
      std::set<Row> below = Below(row);
      const auto like = std::ranges::find_if(served, [&](const std::set<Row>& other) {
        const std::size_t shared =
            std::ranges::count_if(below, [&](Row one) { return other.contains(one); });
        return 2 * shared > std::max(below.size(), other.size());
      });
      if (like != served.end()) {
        planes[like - served.begin()].push_back(row);
      } else {
        planes.push_back({row});
        served.push_back(std::move(below));
      }
    }
    std::ranges::stable_sort(planes, {},
                             [&](const Rows& plane) { return PreferredCentre(plane[0], {0, 1}); });
    std::vector<std::size_t> sizes(planes.size());
    std::ranges::transform(planes, sizes.begin(), &Rows::size);
    const std::vector<Span> spans = Divide(sizes);
    for (std::size_t i = 0; i < planes.size(); ++i) {
      Spread(planes[i], spans[i], sizes[i]);
      layout_.groups.push_back({false, planes[i], spans[i]});
    }
  }

  // The length of all cables, if the switches stood round a ring in this order.
  std::size_t CableLength(const Rows& order) const {
    std::vector<std::size_t> place(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) place[order[i]] = i;
    std::size_t length = 0;
    for (const Row row : order) {
      for (const routing::Channel channel : graph_.Cables(row)) {
        const std::size_t way =
            (order.size() + place[row] - place[graph_.To(channel)]) % order.size();
        length += std::min(way, order.size() - way);
      }
    }
    return length;
  }

  // Name order tends to follow the racks, and shows a mesh's pattern. The order of a walk through
  // the fabric is used instead if it makes the cables at least 20% shorter.
  void PlaceRing() {
    const Rows walk = ByLocality(by_name_);
    const Rows& order = 5 * CableLength(walk) < 4 * CableLength(by_name_) ? walk : by_name_;
    const std::size_t places = order.size() + !loose_.empty();
    Spread(order, {0, 1}, places);
    for (const Row row : order) AddStack(row, layout_.spans[row]);
    if (!loose_.empty()) AddLooseStack(Part({0, 1}, order.size(), places));
  }

  const Fabric& fabric_;
  const routing::Graph graph_;
  Rows by_name_ = routing::Indices(graph_.rows());
  std::vector<std::vector<PortId>> adapters_;  // By row.
  std::vector<PortId> loose_;
  Layout layout_;
};

}  // namespace

Layout LayOut(const Fabric& fabric) { return LayoutBuilder(fabric).Build(); }

}  // namespace mapperd::mapctl::draw
