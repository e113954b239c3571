// Checks promises 1 to 3 by following packets through the modelled switches' tables. It shares no
// code with the router or the verifier.
//
// A route "works" if it delivers, and also did at the last wave's start and at the last
// confirmation. A broken route may deliver by chance while half of a wave has landed, and nothing
// is promised about that.
//
// No daemon can act on what it has not seen. So a write may break a route if a link of that route
// has come up or become Active since the map being written, or if a link of the new route has
// failed since that map.
#pragma once

#include "absl/container/inlined_vector.h"
#include "core/fabric/map.h"
#include "tests/unit/storm/hardware.h"

namespace mapperd::storm {

class Judge {
 public:
  // `is_fat_tree` says that a repair may never move a working route while all the leaves have
  // up-then-down paths to each other.
  Judge(World& world, const Hardware& hardware, bool is_fat_tree);

  // From the hardware, after each block that lands, and after links become Active.
  void OnLftChanged(Slot slot, const Lft& before);
  void CheckForLoops();

  // From the daemon. In every map each port must reach every other. A map that only follows a
  // change of the fabric must also keep the working routes of `base`.
  void OnMap(const MapPtr& map);
  void OnRepair(const MapPtr& base, const MapPtr& map);
  // The daemon has sent a wave towards `map`. `may_pause` says that the history counts paused
  // entries, of a repair or a forced change.
  void OnWave(const MapPtr& map, bool may_pause);
  void OnWaveConfirmed(std::span<const Guid> switches);  // All of them have answered.

  // For a fabric that has come to rest: every port that the head can reach has a working route to
  // every other, those routes are the map's, and each multicast group reaches every host.
  void CheckSettled(const MapPtr& map);
  void RememberFirstRoutes();
  std::uint64_t RoutesAwayFromHome() const;  // Pairs of a leaf and a host.

 private:
  // The exit at each switch, as far as the packet gets.
  struct Path {
    absl::InlinedVector<End, 12> exits;
    bool delivers = false;

    friend bool operator==(const Path&, const Path&) = default;
  };
  // A map in terms of slots.
  struct MapView {
    MapPtr map;
    std::vector<std::optional<Row>> rows;        // By slot, for the present switches.
    std::vector<std::vector<PortState>> states;  // By slot and port.
    std::map<End, const Entries*> columns;       // By present end port.

    PortState StateAt(End end) const;
  };

  MapView ViewOf(const MapPtr& map) const;
  template <typename Entry, typename IsOpen>
  Path Walk(Slot from, End to, const Entry& entry_at, const IsOpen& is_open) const;
  Path InTables(std::span<const Lft> lfts, Slot from, End to) const;
  Path InSwitches(Slot from, End to) const;
  Path InMap(const MapView& routes, const MapView& links, PortState least, Slot from, End to) const;
  bool HasActiveHost(Slot leaf, End except) const;

  void CheckGroupsDeliver(const MapView& view);
  void CheckChange(Slot from, End to, const Path& before, const Path& after);
  void CheckMoves(const MapView& last, const MapView& next);
  bool HasUpDownPaths(const MapView& view) const;
  bool HasSameSwitchLinks(const MapView& a, const MapView& b) const;

  std::string Describe(Slot from, End to, const Path& before, const Path& after) const;

  World& world_;
  const Hardware& hardware_;
  std::map<Slot, std::vector<End>> hosts_by_leaf_;
  std::vector<int> levels_;  // By slot: the hops to the nearest leaf.
  bool forbids_exceptions_;

  MapView written_map_;  // That of the last wave.
  bool may_pause_ = false;
  std::vector<Lft> lfts_before_wave_;
  std::vector<Lft> confirmed_lfts_;  // By slot, after the last wave that was confirmed.
  std::map<std::pair<Slot, End>, Path> first_routes_;
};

}  // namespace mapperd::storm
