// What the plug-in's multicast logic needs of OpenSM. Every call needs OpenSM's lock.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "core/fabric/map.h"
#include "core/fabric/paths.h"

namespace mapperd::opensm {

// A multicast forwarding table (MFT) is written in blocks of this many groups.
inline constexpr int kGroupsPerBlock = 32;

constexpr int MftBlockOf(Lid mlid) { return (Raw(mlid) - (kMaxLid + 1)) / kGroupsPerBlock; }

struct MftBlock {
  Guid node{};
  int number = 0;

  friend auto operator<=>(const MftBlock&, const MftBlock&) = default;
};

class MulticastSubnet {
 public:
  virtual ~MulticastSubnet() = default;

  virtual Clock::time_point Now() const = 0;
  virtual void Warn(const std::string& text) const = 0;

  virtual std::vector<Guid> Switches() const = 0;  // Ascending.
  // The nodes and links that OpenSM knows, with no routes. An unhealthy link is drained.
  virtual Map Cabling() const = 0;
  // The switch ports that lead to the group's members. Port 0 stands for the switch itself.
  virtual std::vector<PortId> MembersOf(Lid mlid) const = 0;

  // These change OpenSM's copy of a switch's MFT, which OpenSM may write at any moment.
  virtual void ClearGroup(Lid mlid, Guid node) = 0;
  virtual void AddPort(Lid mlid, PortId port) = 0;

  // Sends a block of that copy, by OpenSM's own directed route if `route` is null. Returns false
  // if OpenSM does not know the switch.
  virtual bool WriteBlock(MftBlock block, const DirectedRoute* route) = 0;
  // Whether the block has ports for groups above the switch's MulticastFDBTop, which the switch
  // ignores. Only OpenSM raises that limit, whenever it writes the MFTs.
  virtual bool IsAboveTop(MftBlock block) const = 0;
  virtual void RequestMftUpdate() = 0;  // Has OpenSM write the MFTs once it is idle.
  // Waits for the answers to WriteBlock(), and releases the lock meanwhile. Gives up once no answer
  // has come for `timeout`, and never waits if that is zero. Returns those of `blocks` whose last
  // writes are not confirmed.
  virtual std::set<MftBlock> Await(std::set<MftBlock> blocks,
                                   std::chrono::milliseconds timeout) = 0;
};

}  // namespace mapperd::opensm
