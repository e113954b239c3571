// The LFT writes that got no answer. Either the request or the answer may have been lost, so each
// such entry holds one of two values: the value that the plug-in holds, or the value that was sent.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "core/fabric/routes.h"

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
  // `skipped`. An entry gets the value that was sent, since that is the way to the map. It gets the
  // held value if only that one delivers on `fabric`.
  Routes Resolve(const Fabric& fabric, const Routes& held, const std::set<Guid>& skipped) const;

 private:
  std::map<Guid, std::map<Destination, PortNum>> sent_;
};

}  // namespace mapperd::install
