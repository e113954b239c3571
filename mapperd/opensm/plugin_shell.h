// The threads and the socket around the plug-in's logic. Each call of the logic is made under
// OpenSM's lock, and each wait releases that lock.
#pragma once

#include <condition_variable>
#include <thread>

#include "common/base/mutex.h"
#include "mapperd/opensm/local_sweeper.h"
#include "mapperd/opensm/logic/plugin.h"
#include "mapperd/opensm/opensm_subnet.h"
#include "mapperd/opensm/protocol/plugin_connection.h"

namespace mapperd::opensm {

class PluginShell {
 public:
  PluginShell(OpenSmSubnet& subnet, LocalSweeper& local_sweeper, Extensions extensions);
  ~PluginShell();
  void StopTimer() { timer_thread_ = {}; }  // Waits for the end of a local sweep.

  // OpenSM calls these two with its lock held in shared mode.
  void OnTrap(Guid port);
  void OnSwitchChanged(Guid node);

  // OpenSM calls these with its lock held.
  bool OnChangePolled(Guid node, Guid port);
  void OnBlockAnswered(Guid node) { plugin_->OnBlockAnswered(node); }
  bool FillTables();

  // OpenSM calls these without its lock, from its sweeping thread. A local sweep calls those
  // after OnSweepStart() in the same way, from the timer thread.
  void OnSweepStart();
  void OnDiscovered();
  void OnTablesWritten(bool sets_up_links);
  void OnSweepEnd();
  void OnStateChange();

 private:
  void PollWhile(bool (Plugin::*condition)() const);
  void RunTimer(const std::stop_token& stop);
  void WakeForLocalSweep();
  void SweepLocally();
  bool Pause(const std::stop_token& stop, bool ends_for_local_sweep);
  void StayConnected(const std::stop_token& stop);
  bool Serve(Descriptor socket, const std::stop_token& stop);
  void SetConnection(PluginConnection* connection);
  void Send(const ToDaemon& message);

  OpenSmSubnet& subnet_;
  LocalSweeper& local_sweeper_;
  const std::unique_ptr<Plugin> plugin_;

  // The lock order is OpenSM's lock, trap_mutex_, mutex_.
  Mutex trap_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);  // Several threads may report traps at once.
  Mutex mutex_;
  std::condition_variable_any woken_;
  bool is_local_sweep_due_ ABSL_GUARDED_BY(mutex_) = false;
  PluginConnection* connection_ ABSL_GUARDED_BY(mutex_) = nullptr;

  std::jthread connection_thread_;
  std::jthread timer_thread_;
};

}  // namespace mapperd::opensm
