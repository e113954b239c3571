// Tracks a candidate's committed map and what the switches hold, for CommitMachine. The two differ
// while routes are provisional, while a late commit waits to be installed, and after a new master
// SM has found other routes in the LFTs.
#pragma once

#include <optional>

#include "core/commit/commit_events.h"

namespace mapperd::commit {

inline bool IsEmpty(const Map& map) { return map.fabric.nodes().empty(); }

// LFTs that were read from the switches, and that no map has been reconciled with yet.
struct PendingSnapshot {
  std::uint64_t id = 0;
  Routes routes;
  std::optional<bool> is_foreign;  // HistoryRead::is_foreign, once the history has been read.
  bool differs_from_base = false;  // It holds other host routes than the base map.
};

class MapTracker {
 public:
  const MapPtr& committed() const { return committed_; }  // Never null.
  // The map that the next draft builds on: the provisional map if there is one, else the committed
  // map. A provisional map has the committed map's epoch. Its Policy (the drains and the freeze) is
  // the one under which its routes were computed, and may be out of date. A draft that is to be
  // committed takes its policy from committed().
  const MapPtr& base() const { return provisional_ ? provisional_ : committed_; }
  // The map that a provisional repair builds on. That is base(), except after CommitUninstalled,
  // when the switches still hold the routes of an earlier base.
  const MapPtr& repair_base() const { return earlier_base_ ? earlier_base_ : base(); }
  bool is_provisional() const { return provisional_ != nullptr; }
  bool has_local_master() const { return has_local_master_; }
  const std::optional<PendingSnapshot>& snapshot() const { return snapshot_; }
  std::optional<PendingSnapshot>& snapshot() { return snapshot_; }

  // True if the switches are known to hold routes that no commit has adopted.
  bool has_uncommitted_routes() const {
    return provisional_ || (snapshot_ && snapshot_->differs_from_base);
  }
  bool installer_has_base() const { return installer_has_base_; }
  // True once the installer has the committed map, and no LFT snapshot is waiting.
  bool is_settled() const { return installer_has_base_ && !snapshot_ && !provisional_; }
  // Whether installing `next` would move a host route that works in the switches now.
  bool MovesWorkingRoutes(const Map& next) const;

  // Records whether the master SM runs on this node. Any change discards the provisional map,
  // because the next master SM starts from an LFT snapshot.
  void SetLocalMaster(bool is_present);

  // Whether Follow() may take another coordinator's map. False once this node has both the master
  // SM and a map, because only this candidate can then install routes.
  bool CanFollow() const { return !has_local_master_ || IsEmpty(*base()); }
  // Takes another coordinator's map as the committed map. Returns false, and changes nothing, for
  // an older epoch or unless CanFollow().
  bool Follow(MapPtr map, bool is_installed);
  // `map` was drafted from the present base, and so adopts any provisional routes.
  void Commit(MapPtr map);
  // Like Commit, but the switches keep their routes until the next InstallBase.
  void CommitUninstalled(MapPtr map);
  // Makes `latest` the committed map, although it was not drafted from base(). If this candidate
  // has installed different routes, the switches still hold them, so they stay in base() as a
  // provisional map.
  void Rebase(MapPtr latest);
  // The committed map comes from a change, such as a rebalance, that has not been installed. Until
  // the next Commit, any provisional map takes its homes, so that the change takes effect later.
  void KeepCommittedHomes();
  // For provisional routes that were drafted with no map to start from. Gives them the homes of the
  // committed map, and the nodes and cables that it remembers.
  void RecallCommitted(Time now);
  // Makes `map` the base. It is provisional unless it equals the committed map.
  void SetProvisional(Map map);
  // The base map has been reconciled with this LFT snapshot. A later snapshot stays pending.
  void MarkReconciled(std::uint64_t snapshot);

  // Whether an earlier coordinator has said that it installed the committed map's routes.
  bool IsInherited() const;
  // Stops assuming that an earlier coordinator installed the routes. Returns whether that was
  // assumed until now.
  bool ForgetInherited() { return std::exchange(inherited_, nullptr) != nullptr; }

  Install InstallBase();  // The caller must emit the result.

 private:
  MapPtr committed_ = std::make_shared<const Map>();
  MapPtr provisional_;
  MapPtr earlier_base_;  // See repair_base().
  MapPtr inherited_;     // The followed map, if its coordinator had installed it.
  std::optional<PendingSnapshot> snapshot_;
  std::uint64_t reconciled_snapshot_ = 0;
  bool has_local_master_ = false;
  bool made_base_as_master_ = false;  // This candidate made base() since its SM became master.
  bool installer_has_base_ = false;
  bool keeps_committed_homes_ = false;
};

}  // namespace mapperd::commit
