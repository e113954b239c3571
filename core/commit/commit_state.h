// A candidate's maps: the last committed one, and the provisional one that it may have installed
// alone. It says which the next map builds on, and by what right that may be installed.
#pragma once

#include "core/tree/timing.h"

namespace mapperd {

class CommitState {
 public:
  using MapPtr = std::shared_ptr<const Map>;

  // How long the lease has to reach a candidate that finds itself beside the master.
  static constexpr std::chrono::seconds kGrace{1};

  const MapPtr& committed() const { return committed_; }  // Never null, like the next.
  // The routes that the installer was last given, under the committed epoch. Its policy is the one
  // that they were made for: a map to be committed takes its policy from committed().
  const MapPtr& base() const { return provisional_ ? provisional_ : committed_; }
  bool is_provisional() const { return provisional_ != nullptr; }
  bool is_leading() const { return is_leading_; }
  bool is_beside_master() const { return alone_from_ != tree::kNoTime; }

  // Whether it may install repairs that could not be committed, and from when.
  bool MayActAlone(Instant now) const { return now >= alone_from(); }
  Instant alone_from() const { return is_leading_ && is_beside_master() ? Instant() : alone_from_; }

  // `latest` is the store's. If this candidate has given the switches other routes, or a
  // provisional map that is not in it, that stays the base: what others committed meanwhile was
  // never installed.
  void Lead(MapPtr latest) {
    const MapPtr own = base();
    const bool keeps_own =
        provisional_ || (has_installed_ && own->routing.routes != latest->routing.routes);
    is_leading_ = true;
    committed_ = std::move(latest);
    if (keeps_own) ActAlone(*own);
  }
  void StepDown() { is_leading_ = false; }
  // Takes in another coordinator's map, and returns whether that is the base now. Beside the master
  // it is not: no other candidate can have installed it.
  bool Follow(MapPtr map) {
    const bool has_own = is_beside_master() && !base()->fabric.nodes().empty();
    if (is_leading_ || has_own || map->epoch < committed_->epoch) return false;
    committed_ = std::move(map);
    return true;
  }

  void SetBesideMaster(bool is_beside, Instant now) {
    if (is_beside == is_beside_master()) return;
    alone_from_ = is_beside ? now + kGrace : tree::kNoTime;
    provisional_.reset();  // Whoever serves the next master starts from what the switches hold.
    has_installed_ = false;
  }

  void Commit(MapPtr map) {
    committed_ = std::move(map);
    provisional_.reset();
    has_installed_ = is_beside_master();
  }
  // `map` moves no working route of base(), or is what a new master's switches turn out to hold.
  // It is provisional unless it says the same as the committed map.
  void ActAlone(Map map) {
    map.epoch = committed_->epoch;
    map.changed_at = committed_->changed_at;

    provisional_ = map == *committed_ ? nullptr : std::make_shared<const Map>(std::move(map));
    has_installed_ = is_beside_master();
  }

 private:
  MapPtr committed_ = std::make_shared<const Map>();
  MapPtr provisional_;
  bool has_installed_ = false;  // The present master was given base() by this candidate.
  bool is_leading_ = false;
  Instant alone_from_ = tree::kNoTime;
};

}  // namespace mapperd
