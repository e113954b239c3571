// The daemon's side of proto/opensm.proto, with no thread, socket or clock. It turns the plug-ins'
// messages into events, and InstallMachine's effects into messages.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>

#include "core/install/install_events.h"
#include "mapperd/install/sm_events.h"
#include "mapperd/install/sweep_settings.h"

namespace mapperd {
namespace opensm {
class ToDaemon;
class ToPlugin;
}  // namespace opensm

// These two do the costly part of a message. They are pure, so that a trap need not wait for them.
std::optional<Routes> DecodeSnapshot(const opensm::ToDaemon& message);  // Empty for other messages.
opensm::ToPlugin EncodeWave(const install::WriteWave& wave);

// One thread at a time may use it.
class PluginSessions {
 public:
  using PluginId = install::PluginId;

  // None of these may call the sessions.
  struct Outputs {
    std::function<void(PluginId, const opensm::ToPlugin&)> send;
    std::function<void(PluginId)> hang_up;  // OnClosed() must follow later.
    std::function<void(install::Event)> to_machine;
    // From the master alone. These bypass the machine, so that a trap never waits for a plan.
    std::function<void(SmEvents)> to_coordinator;
  };

  PluginSessions(SweepSettings sweeps, Outputs outputs)
      : sweeps_(sweeps), outputs_(std::move(outputs)) {}

  // `snapshot` is DecodeSnapshot(message).
  void OnMessage(PluginId from, const opensm::ToDaemon& message, std::optional<Routes> snapshot);
  void OnClosed(PluginId plugin);

  void SendWave(const install::WriteWave& wave, opensm::ToPlugin encoded);
  void Run(const install::PluginCommand& command);

 private:
  struct SentWave {
    install::WaveId id{};
    std::uint64_t snapshot = 0;
    Routes routes;
    bool is_last = false;
  };
  struct Session {
    bool is_closing = false;       // The daemon has hung up, and ignores the remaining messages.
    std::uint64_t generation = 0;  // The plug-in's number for its latest snapshot.
    SmEvents missed;               // Kept until the plug-in is known to be this subnet's master.
    std::vector<opensm::Address> addresses;  // As last sent.
    std::optional<SentWave> wave;
  };

  void OnState(install::PluginState& plugin, const opensm::ToDaemon& message);
  void OnSnapshot(install::PluginState& plugin, const opensm::ToDaemon& message, Routes routes);
  void OnWritten(install::PluginState& plugin, const opensm::ToDaemon& message);
  void ForwardSmEvents();
  void ReportPlugins() { outputs_.to_machine(install::PluginsChanged{plugins_}); }

  void Execute(const install::FollowMap& command);
  void Execute(install::ShareAddresses);
  void Execute(install::ReleaseSweep command);
  void Execute(install::StartSweep command);
  void Execute(const install::SweepSwitches& command);
  void Execute(install::RefuseHandover command);
  void Execute(install::HangUp command);
  void Send(PluginId plugin, const opensm::ToPlugin& message);

  install::PluginState* Find(PluginId plugin);
  const install::PluginState* master() const { return install::FindMaster(plugins_, map_.get()); }

  const SweepSettings sweeps_;
  const Outputs outputs_;
  install::MapPtr map_;
  std::vector<install::PluginState> plugins_;
  std::map<PluginId, Session> sessions_;  // One for each of `plugins_`.
  std::uint64_t last_snapshot_id_ = 0;
  bool is_sweeping_ = false;  // As the coordinator was last told.
};

}  // namespace mapperd
