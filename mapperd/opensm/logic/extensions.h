// The parts of the plug-in that act at fixed points of its logic. Each method does nothing unless
// it is overridden.
#pragma once

#include <set>
#include <string>

#include "common/base/clock.h"
#include "core/fabric/routes.h"
#include "mapperd/opensm/logic/subnet.h"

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

// What the LFTs may hold while a multicast step takes effect.
struct LftChange {
  const Routes& from;        // The plug-in's routes.
  const Routes& to;          // With the unconfirmed writes, and with those of a coming wave.
  std::vector<Guid> unread;  // The switches whose LFTs could not be read.
  std::set<Guid> to_read;    // The switches that take no write until their LFTs have been read.
  const SwitchPaths* paths = nullptr;      // Null stands for OpenSM's own directed routes.
  std::vector<SwitchLink> unmapped_links;  // They may be Active, but the wave's map lacks them.
};

// Keeps the multicast forwarding tables in step with the LFTs. These calls never overlap each other
// or a write of LFTs by the plug-in. Each call with an LftChange may wait for the switches, and
// release OpenSM's lock meanwhile.
class MulticastSteps {
 public:
  virtual ~MulticastSteps() = default;

  // Returns the switches whose multicast tables would make the wave unsafe.
  virtual std::set<Guid> BeforeWave(const ToPlugin_Wave& /*wave*/, const LftChange& /*change*/) {
    return {};
  }
  // Returns the switches that did not take their tables.
  virtual std::set<Guid> AfterWave(const LftChange& /*change*/, bool /*all_written*/) { return {}; }
  // By a sweep, after which `links` are Active. They are ascending, and are all marked as Active.
  virtual void OnTablesWritten(const LftChange& /*change*/, std::span<const SwitchLink> /*links*/) {
  }
  virtual bool WantsSweep() const { return false; }  // Another one might complete the groups.
  // A discovery has found `links`, and switches that may hold tables from another master.
  virtual void OnUnknownSwitches(std::span<const Guid> /*switches*/,
                                 std::span<const SwitchLink> /*links*/) {}
  virtual void OnBlankSwitch(Guid /*node*/) {}  // It has rebooted, or is new.
  virtual void Reset() {}                       // A new master has read the LFTs.
  virtual void OnDaemonLost(const LftChange& /*change*/) {}
};

struct Extensions {
  TakeOverCheck* take_over = nullptr;
  MulticastSteps* multicast = nullptr;
};

}  // namespace mapperd::opensm
