// Proposes the moves of working routes that wait for a quiet fabric: sending routes home, and
// bringing new cables into use. Pure: the time is passed in, and must not decrease.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/commit/commit_events.h"

namespace mapperd::commit {

// The routes of a new map may be improved once the fabric has been quiet for this long.
inline constexpr std::chrono::milliseconds kQuietPeriod{250};

// One thread at a time may use it.
class RouteImprover {
 public:
  // Whether to tell the admin what a rebalance would gain.
  enum class Advice { kNone, kIfWorthIt, kAlways };

  explicit RouteImprover(std::chrono::milliseconds hold_down) : hold_down_(hold_down) {}

  // For MapDrafter. Restart() continues from a map that was drafted elsewhere. StartFrom() takes a
  // draft whose routes were all computed or taken over just now, so none of its cables is new.
  void Restart(MapPtr base);
  void StartFrom(MapPtr draft, Advice advice);
  void NoteNewCables(const MapPtr& draft, Instant now);

  void OnMapAccepted(Instant now) { improve_at_ = now + kQuietPeriod; }
  // When Improve() is next due, provided that the machine is in sync.
  Instant due() const { return improve_at_ == tree::kNoTime ? spread_at_ : improve_at_; }
  // A change drops no packet only if the switches hold the map before it. If they do not, this puts
  // Improve() off, and returns true.
  bool WaitsForInstall(bool is_installed, Instant now) {
    if (!is_installed) OnMapAccepted(now);
    return !is_installed;
  }
  // Returns the next change to the committed map, if any. None of these changes drops a packet.
  std::optional<ChangeProposed> Improve(const Map& map, Instant now);
  void OnChangeEnded(const ChangeEnded& ended, Instant now);  // Answers the last Improve().

  // These two are for after an Improve() that found nothing. stranded() counts the routes whose
  // homes work, but that cannot go home without a pause. TakeAdvice() gives each reason once.
  std::uint64_t stranded() const { return stranded_; }
  Advice TakeAdvice();

 private:
  struct NewHardware {
    std::set<Guid> switches;
    std::set<PortId> cables;
  };

  std::optional<Routing> UseNewCables(const Map& map);

  const std::chrono::milliseconds hold_down_;
  MapPtr noted_ = std::make_shared<const Map>();  // The last draft that was examined.
  // A new switch is routed as soon as its first cable is up. While the switch counts as new, its
  // routes are rebalanced whenever another of its cables comes up.
  std::map<Guid, Instant> new_until_;
  NewHardware waiting_;
  NewHardware proposed_;  // By the last Improve().
  Instant spread_at_ = tree::kNoTime;
  Instant improve_at_ = tree::kNoTime;
  std::uint64_t stranded_ = 0;
  Advice advice_ = Advice::kIfWorthIt;
};

}  // namespace mapperd::commit
