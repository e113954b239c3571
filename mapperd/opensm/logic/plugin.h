// The plug-in's logic: a state machine with no thread, socket or sleep. OpenSM's events and the
// daemon's messages go in. Calls to the Subnet and messages to the daemon come out.
//
// A heavy sweep of OpenSM takes these steps. After each step that is marked, it waits while
// HoldsSweep() is true.
//
//   OnSweepStart()      (waits)
//   discovery, from the start again as long as another sweep is due
//   OnDiscovered()      (waits)
//   OpenSM drops what it has not found, becomes master if it was discovering, and assigns LIDs.
//   FillTables()        only after RequireEngine(). OpenSM first grows and blanks each `wanted`.
//                       If the result is false, the sweep ends here with no further event.
//   OpenSM sets each LinearFDBTop, writes the LFTs, and waits for the answers.
//   OnTablesWritten()   (waits)
//   OpenSM makes the links Active, except at the ports given to KeepPortStates().
//   OnSweepEnd()
//
// A local sweep (see local_sweeps.h) starts when IsLocalSweepDue(), and differs only in its start:
//
//   OnLocalSweepStart() (waits)
//   TakeLocalSweep()
//   discovery of those switches alone
//
// It may end after any step with no further event, but then starts a heavy sweep.
#pragma once

#include <functional>
#include <memory>

#include "mapperd/opensm/logic/extensions.h"
#include "mapperd/opensm/logic/local_sweeps.h"

namespace mapperd::opensm {

class ToDaemon;
class ToPlugin;

// Calls must not overlap. Inside OpenSM, they are made under OpenSM's lock.
class Plugin {
 public:
  // Called only between OnConnected() and OnDisconnected(). It must not call the plug-in.
  using SendToDaemon = std::function<void(const ToDaemon&)>;

  // `subnet` and the extensions outlive the plug-in.
  static std::unique_ptr<Plugin> Make(Subnet& subnet, SendToDaemon send,
                                      Extensions extensions = {});
  virtual ~Plugin() = default;

  // From OpenSM.
  virtual void OnTrap(Guid port) = 0;  // Trap 128.
  // A trap says that this switch's ports, or the adapters on them, have changed.
  virtual void OnSwitchChanged(Guid node) = 0;
  // A light sweep has found PortStateChange set. Returns true if a local sweep will cover that.
  virtual bool OnChangePolled(Guid node, Guid port) = 0;
  virtual void OnSweepStart() = 0;
  virtual void OnDiscovered() = 0;
  virtual bool FillTables() = 0;  // False if there are no routes to give.
  virtual void OnTablesWritten() = 0;
  virtual void OnSweepEnd() = 0;
  virtual void OnStateChange() = 0;
  // A switch has answered an LFT SMP. The next SMP then leaves without waiting for Poll().
  virtual void OnBlockAnswered(Guid node) = 0;
  virtual bool HoldsSweep() const = 0;

  virtual bool IsLocalSweepDue() const = 0;
  virtual void OnLocalSweepStart() = 0;
  virtual LocalSweep TakeLocalSweep() = 0;

  // From the daemon.
  virtual void OnConnected() = 0;
  virtual void OnMessage(const ToPlugin& message) = 0;
  virtual void OnDisconnected() = 0;
  virtual bool HasWave() const = 0;  // One that has not been answered yet.

  // Does whatever the switches' answers and the time have made possible. While IsBusy(), call it
  // soon after each answer or timeout. Otherwise a few calls a second are enough.
  virtual void Poll() = 0;
  virtual bool IsBusy() const = 0;  // The plug-in is reading or writing LFTs.
};

}  // namespace mapperd::opensm
