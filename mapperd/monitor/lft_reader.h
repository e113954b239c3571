// Supplies observe mode's routes: the switches' own LFTs, read again where they may have changed.
//
// The master SM takes a while to reroute, and does not announce when it has finished. Reading every
// LFT again and again would cost too much, so only a few switches are read, which are called
// sentinels here. Routing engines work by destination, so a block that has changed in a sentinel is
// then read from every switch. FabricMonitor::SampleTables() finds whatever this misses.
#pragma once

#include <map>
#include <set>

#include "core/verify/verifier.h"
#include "mapperd/monitor/fabric_monitor.h"

namespace mapperd {

// Use it from one thread. Probe() and FillRoutes() need the monitor's seen() to be set.
class LftReader {
 public:
  LftReader(FabricMonitor& monitor, Verifier& verifier) : monitor_(monitor), verifier_(verifier) {}

  void ExpectNewTables();      // Watches for changed LFTs for the next minute.
  void AddSuspect(Guid node);  // Also makes this switch a sentinel.

  // Reads the sentinels, and then any changed blocks. Returns whether an LFT has changed since the
  // last FillRoutes().
  bool Probe();
  Clock::time_point NextProbe() const { return std::max(probe_at_, not_before_); }

  // Sets the routes of `next`, the successor of `map`, from the LFTs as last read. Only new
  // switches are read now. Sets `cause` if the routes are the only difference between the maps.
  void FillRoutes(const Map& map, Map& next, std::string& cause);

 private:
  using BlockSet = std::set<std::uint16_t>;

  std::vector<Guid> ChooseSentinels();
  // Reads these blocks, or all blocks if none is given. Returns those that changed in a table that
  // was complete.
  BlockSet Read(std::span<const Guid> switches, const BlockSet& blocks = {});

  FabricMonitor& monitor_;
  Verifier& verifier_;
  std::vector<Table> tables_;  // One for each present switch, sorted by GUID.
  Routes routes_;
  std::vector<Lid> lids_;  // The LIDs with which `routes_` was made from `tables_`.
  bool is_stale_ = false;  // `tables_` has changed since then.

  std::map<Guid, Clock::time_point> suspects_;  // With when each was last a sentinel.
  std::size_t turn_ = 0;
  bool is_broken_ = false;     // With these LFTs, some hosts cannot reach each other.
  bool may_read_all_ = false;  // Allows one full read after ExpectNewTables().
  Clock::time_point expected_since_;
  Clock::time_point probe_at_ = kNever;
  Clock::time_point not_before_;
  Clock::time_point waiting_since_ = kNever;  // When Probe() began to wait for a sweep to end.
};

}  // namespace mapperd
