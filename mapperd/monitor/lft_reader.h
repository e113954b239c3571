// Observe mode's routes: the switches' own tables, read again where they may have changed.
//
// The master takes a while to reroute, and says nothing when it has. All the tables are too many
// to read again and again meanwhile, so a few switches stand for the rest: an engine routes by
// destination, and a block that is new in one of them is then read in all. What that misses is left
// to the lookout's samples.
#pragma once

#include <map>
#include <set>

#include "core/verify/verifier.h"
#include "mapperd/monitor/fabric_monitor.h"

namespace mapperd {

// For one thread.
class LftReader {
 public:
  LftReader(FabricMonitor& monitor, Verifier& verifier) : monitor_(monitor), verifier_(verifier) {}

  void ExpectNewTables();   // At any time in the next minute.
  void Suspect(Guid node);  // The next look is soon, and takes in this switch.

  // Needs the lookout's sight, like Fill. Returns whether a table has changed.
  bool Look();
  Clock::time_point NextLook() const { return std::max(look_at_, not_before_); }

  // Gives `next` the routes as last read, and reads only the switches that are new. May set the
  // cause.
  void Fill(const Map& map, Map& next, std::string& cause);

 private:
  using BlockSet = std::set<std::uint16_t>;

  std::vector<Guid> ChooseWitnesses();
  // Reads these blocks, or else all, and returns those that differed in a table that was whole.
  BlockSet Read(std::span<const Guid> switches, const BlockSet& blocks = {});

  FabricMonitor& monitor_;
  Verifier& verifier_;
  std::vector<Table> tables_;  // One for each switch that was seen, by GUID.
  Routes routes_;
  std::vector<Lid> lids_;  // Those by which the routes were taken from the tables.
  bool is_stale_ = false;  // The tables have changed since.

  std::map<Guid, Clock::time_point> suspects_;  // And when each was last a witness.
  std::size_t turn_ = 0;
  bool is_broken_ = false;  // The tables as read leave hosts apart.
  bool may_read_all_ = false;
  Clock::time_point expected_since_;
  Clock::time_point look_at_ = kNever;
  Clock::time_point not_before_;
  Clock::time_point waiting_since_ = kNever;  // For a sweep to end.
};

}  // namespace mapperd
