// The LFT writes that got no answer. Either the request or the answer may have been lost, so each
// such entry holds one of two values: the value that the plug-in holds, or the value that was sent.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "core/fabric/map.h"

namespace mapperd::install {

class UnconfirmedWrites {
 public:
  // Records a wave that sent the routes `sent`, and after which the plug-in holds `held`. Both have
  // the same rows and columns. The switches `failed` did not confirm all their blocks.
  void Add(const Routes& sent, const Routes& held, std::span<const Guid> failed);
  void Forget(Guid node) { sent_.erase(node); }

  // The switches that have an unconfirmed block, even if both its values are the same.
  std::set<Guid> Switches() const;
  // The writes that may have changed `held` in the switches, ascending.
  std::vector<Write> AsWrites(const Routes& held) const;

  // Returns the routes to write in order to make the entries certain again, except at the switches
  // `skipped`. If one of an entry's two values is surer to deliver, the entry gets it. Otherwise
  // it gets the value that was sent, unless `map` has gone back to the held value. `presumed` is
  // `held`, with guesses for the switches that could not be read.
  Routes Resolve(const Map& map, const Routes& held, const Routes& presumed,
                 const std::set<Guid>& skipped) const;

 private:
  std::map<Guid, std::map<Destination, PortNum>> sent_;
};

// Whether each entry of `held` is blank, or is the one that `last_known` has.
bool AgreesWith(const Routes& held, const Routes& last_known);

// Returns the writes that give the blank entries of the switches `unread` in `held` the values of
// `last_known`, ascending.
std::vector<Write> GuessUnreadEntries(const Routes& held, const std::set<Guid>& unread,
                                      const Routes& last_known);

}  // namespace mapperd::install
