// Runs PluginSessions over the plug-ins' sockets.
#pragma once

#include <functional>
#include <map>

#include "common/base/mutex.h"
#include "mapperd/install/plugin_listener.h"
#include "mapperd/install/plugin_sessions.h"

namespace mapperd {

// Any thread may call it, and no call blocks.
class Plugins {
 public:
  // The two functions are those of PluginSessions::Outputs. They are called under this object's
  // lock, mostly on the connections' threads.
  Plugins(Descriptor socket, std::filesystem::path path, SweepSettings sweeps,
          std::function<void(install::Event)> to_machine,
          std::function<void(SmEvents)> to_coordinator);

  void SendWave(const install::WriteWave& wave);
  void Run(const install::PluginCommand& command);

 private:
  using Connection = PluginListener::Connection;

  void OnMessage(const Connection& from, const opensm::ToDaemon* message);
  opensm::PluginConnection& ConnectionOf(install::PluginId plugin);  // For the sessions' outputs.

  Mutex mutex_;
  std::map<install::PluginId, Connection> connections_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  PluginSessions sessions_ ABSL_GUARDED_BY(mutex_);
  PluginListener listener_;
};

}  // namespace mapperd
