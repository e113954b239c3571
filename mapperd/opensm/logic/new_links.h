// The links between switches that a sweep has let through, and that the daemon may not have seen
// yet. A wave that was planned without such a link may be unsafe with it.
#pragma once

#include "mapperd/opensm/logic/tables.h"

namespace mapperd::opensm {

// Whether the map of a wave with these `paths` has the link.
bool MapHas(const SwitchPaths& paths, const SwitchLink& link);

class NewLinks {
 public:
  NewLinks(const Subnet& subnet, const Tables& tables) : subnet_(subnet), tables_(tables) {}

  // A sweep has found the links `active`, and is about to make the links `opened` Active.
  void OnSweep(std::span<const SwitchLink> active, std::span<const SwitchLink> opened);
  // A wave has ended. `inactive` are the ends of the links that are not Active in its map,
  // ascending.
  void OnWave(const SwitchPaths& paths, std::span<const PortId> inactive);
  void Reset();

  // Returns the ends of links that have just been let through, but that the map of a wave with
  // these `paths` lacks. That wave was verified without those links, and should be refused. After a
  // short time it returns nothing, since such a link may really have failed again. The time is
  // longer if the wave's routes `to` could close a loop through such a link.
  std::set<Guid> FindOutdated(const SwitchPaths& paths, const Routes& to);
  // Likewise for a wave that drops no packet only while the links at `inactive` are not Active.
  std::set<Guid> FindActivated(std::span<const PortId> inactive);
  // All the links that have been let through, in use or not, and that such a map lacks.
  std::vector<SwitchLink> FindUnmapped(const SwitchPaths& paths) const;

 private:
  bool CouldCloseLoop(std::span<const SwitchLink> links, const Routes& to) const;

  const Subnet& subnet_;
  const Tables& tables_;
  std::vector<SwitchLink> open_;  // All that are Active after the last sweep.

  // The links in use that have been let through, until a wave shows that the daemon has them.
  std::vector<SwitchLink> unacknowledged_;
  Clock::time_point first_refusal_ = kNever;
  // All the links that have been let through, until a wave shows that the daemon has them Active.
  std::vector<SwitchLink> activated_;
  Clock::time_point activation_refusals_end_ = kNever;
  std::vector<std::pair<Clock::time_point, SwitchLink>> recent_;  // Let through at that time.
};

}  // namespace mapperd::opensm
