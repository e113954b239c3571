// Recognises a fat tree from its cabling alone, and computes the routes that it would have with no
// cable missing. These are D-mod-k routes: consecutive hosts take different uplinks at every tier,
// which lets shift patterns run at full rate.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "core/routing/graph.h"

namespace mapperd::routing {

// Each switch's tier, with 0 for a leaf. Empty if the fabric is not a fat tree. Cables that are
// down count.
std::vector<int> Tiers(const Graph& graph);

// The tiers of a fat tree as people and schedulers count them, for drawings and exports.
//
// Like Tiers(), but corrected for branches that have no hosts, such as a pod that is switched off.
// Tiers() counts from the hosts, so it puts such a branch upside down above the cores. Here the
// branch hangs below the cores. Empty if the fabric is not a fat tree.
std::vector<int> DisplayTiers(const Graph& graph);

inline constexpr std::uint32_t kNoGroup = std::numeric_limits<std::uint32_t>::max();

// The connected components among the switches up to tier `top`. Each switch is labelled with the
// index of the first of `seeds` in its component, or with kNoGroup if there is none.
std::vector<std::uint32_t> GroupsUpToTier(const Graph& graph, const std::vector<int>& tiers,
                                          int top, std::span<const Row> seeds);

inline constexpr Channel kNoChannel = ~Channel{0};

// The fat tree as it would be with no cable missing.
//
// Remove the lowest tier of a fat tree, and the connected components that remain are its "planes".
// Remove a plane's own lowest tier, and its components are smaller planes. A few missing cables do
// not change the planes. The planes therefore show which uplink of one switch corresponds to which
// uplink of another, whatever the port numbers.
class IntactTree {
 public:
  IntactTree(const Graph& graph, std::vector<int> tiers);

  // How many uplinks `row` would have with no cable missing.
  std::size_t Uplinks(Row row) const { return uplinks_[row].size(); }

  // Converts a host's index to a mixed-radix number with one digit for each plane. The digit says
  // which uplink the routes to this host take from that plane's lowest tier.
  using Digits = std::vector<std::uint32_t>;
  void ToDigits(std::uint32_t index, Digits& digits) const;

  // The channel that D-mod-k would take from `row`. `choices` are the next hops of the shortest
  // paths from `row`. The result need not be among them, and is kNoChannel if that cable is
  // missing.
  Channel Preferred(Row row, std::span<const Channel> choices, const Digits& digits) const {
    const std::uint32_t plane = plane_of_[row];
    if (tiers_[graph_.To(choices[0])] > tiers_[row]) return uplinks_[row][digits[plane]];
    const std::uint32_t below = planes_[plane].parent;
    const std::uint32_t cable =
        planes_[below].slots.empty() ? 0 : planes_[below].slots[digits[below]].cable;
    return cable < choices.size() ? choices[cable] : kNoChannel;
  }

 private:
  // An uplink of an intact switch: one of its parallel cables into one smaller plane.
  struct Slot {
    std::uint32_t plane = 0;
    std::uint32_t cable = 0;
  };
  struct Plane {
    std::uint32_t parent = 0;      // Its own index, for a plane that includes the leaves.
    std::vector<Row> lowest_tier;  // The switches of its lowest tier.
    std::vector<Slot> slots;
  };

  void FindPlanes();
  void FindSlots(Plane& plane);

  const Graph& graph_;
  std::vector<int> tiers_;
  std::vector<Plane> planes_;                  // Parents first.
  std::vector<std::uint32_t> plane_of_;        // The plane whose lowest tier each switch is in.
  std::vector<std::vector<Channel>> uplinks_;  // For each switch, by slot.
};

}  // namespace mapperd::routing
