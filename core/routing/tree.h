// Recognises a fat tree from its cabling alone, and infers the routes that it would have if no
// cable were missing: consecutive hosts take different uplinks at every tier (D-mod-k), which is
// what lets shift patterns run at full rate.
#pragma once

#include <optional>
#include <vector>

#include "core/routing/graph.h"

namespace mapperd::routing {

// Each switch's tier, 0 for a leaf. Empty if the fabric is no tree. Cables that are down count.
std::vector<int> Tiers(const Graph& graph);

inline constexpr Channel kNoChannel = ~Channel{0};

// Without its lowest tiers a tree falls apart into planes, and each plane likewise into smaller
// ones. Planes survive missing cables, so they tell which uplink of one switch matches which of
// another's, whatever the port numbers.
class IntactTree {
 public:
  IntactTree(const Graph& graph, std::vector<int> tiers);

  // How many uplinks an intact leaf beside `row` has.
  std::size_t Uplinks(Row row) const { return uplinks_[row].size(); }

  // The uplink that the `index`th host takes in each plane.
  using Digits = std::vector<std::uint32_t>;
  void Spell(std::uint32_t index, Digits& digits) const;

  // The channel that the intact tree would take from `row`, given the shortest ways on from there.
  // It need not be among them, and is kNoChannel where the cable is missing.
  Channel Preferred(Row row, std::span<const Channel> choices, const Digits& digits) const {
    const std::uint32_t plane = plane_of_[row];
    if (tiers_[graph_.To(choices[0])] > tiers_[row]) return uplinks_[row][digits[plane]];
    const std::uint32_t below = planes_[plane].parent;
    const std::uint32_t lane =
        planes_[below].slots.empty() ? 0 : planes_[below].slots[digits[below]].lane;
    return lane < choices.size() ? choices[lane] : kNoChannel;
  }

 private:
  // An uplink of an intact switch: the `lane`th of its cables into one smaller plane.
  struct Slot {
    std::uint32_t plane = 0;
    std::uint32_t lane = 0;
  };
  struct Plane {
    std::uint32_t parent = 0;  // Itself, for one that reaches down to the leaves.
    std::vector<Row> floor;    // Its switches of the lowest tier.
    std::vector<Slot> slots;
  };

  void FindPlanes();
  void FindSlots(Plane& plane);

  const Graph& graph_;
  std::vector<int> tiers_;
  std::vector<Plane> planes_;                  // Parents first.
  std::vector<std::uint32_t> plane_of_;        // The plane on whose floor each switch stands.
  std::vector<std::vector<Channel>> uplinks_;  // For each switch, by slot.
};

}  // namespace mapperd::routing
