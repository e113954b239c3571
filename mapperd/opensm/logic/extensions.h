// The parts of the plug-in that act at fixed points of its logic. Each method does nothing unless
// it is overridden.
#pragma once

#include <set>
#include <string>

#include "common/base/clock.h"
#include "core/fabric/routes.h"
#include "mapperd/opensm/protocol/address.h"

namespace mapperd::opensm {

class ToDaemon_LftSnapshot;
class ToPlugin;
class ToPlugin_Wave;

// Decides whether a new master may serve the tables that it has found. No method may wait. To
// refuse, it puts another engine first, so that Subnet::IsFirstEngine() is false.
class TakeOverCheck {
 public:
  virtual ~TakeOverCheck() = default;

  // A new master has read the switches' LFTs, and has written nothing yet.
  virtual void Examine(const Routes& /*routes*/) {}
  // A later sweep has discovered the subnet. Returns true if it has now put another engine first,
  // which then routes in this sweep.
  virtual bool OnDiscovered(const Routes& /*routes*/) { return false; }
  // While this is true, the routing engine fails, so that the SA hands out no path and no link
  // becomes Active. The daemon is offered the LFTs, and its waves are written.
  virtual bool IsWaiting() const { return false; }
  // Adds to each LFT snapshot.
  virtual void Describe(ToDaemon_LftSnapshot& /*snapshot*/) const {}
  // Why another engine is first, or empty if that is not this check's doing.
  virtual std::string fault() const { return {}; }

  // Each of these returns whether the verdict has changed, so that a sweep is needed.
  virtual bool OnWave(const Routes& /*routes*/) { return false; }  // After each, even an empty one.
  virtual bool OnMessage(const ToPlugin& /*message*/) { return false; }
  virtual bool OnTick(Clock::time_point /*now*/) { return false; }
};

// Keeps the multicast forwarding tables in step with the LFTs. These calls never overlap each other
// or a write of LFTs by the plug-in. Each may wait for the switches, and release OpenSM's lock
// meanwhile.
class MulticastSteps {
 public:
  virtual ~MulticastSteps() = default;

  // Both return the switches that did not take their tables.
  virtual std::set<Guid> BeforeWave(const ToPlugin_Wave& /*wave*/, const SwitchPaths& /*paths*/) {
    return {};
  }
  virtual std::set<Guid> AfterWave(const ToPlugin_Wave& /*wave*/, const SwitchPaths& /*paths*/,
                                   const Routes& /*routes*/, bool /*all_written*/) {
    return {};
  }
  virtual void OnTablesWritten(const Routes& /*routes*/) {}  // By a sweep.
  virtual void Reset() {}                                    // A new master has read the LFTs.
  virtual void OnDaemonLost(const Routes& /*routes*/) {}
};

struct Extensions {
  TakeOverCheck* take_over = nullptr;
  MulticastSteps* multicast = nullptr;
};

}  // namespace mapperd::opensm
