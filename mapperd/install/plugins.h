// The connected OpenSM plug-ins. One may be the master SM's. Others may belong to a standby SM, or
// to an SM of another subnet that runs on the same node.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>

#include "common/base/mutex.h"
#include "core/fabric/map.h"
#include "mapperd/install/plugin_listener.h"
#include "mapperd/install/sm_events.h"

namespace mapperd {

// Any thread may call it. Only Write blocks.
class Plugins {
 public:
  using Connection = PluginListener::Connection;

  struct Master {
    Connection connection;
    Guid port{};
    absl::Status fault;  // Why the plug-in refuses to write, if it does.
    std::vector<std::string> overrides;
    std::optional<LftSnapshot> snapshot;  // None until the plug-in has read the LFTs.
  };

  struct Written {
    Routes held;  // The wave's routes, with old entries where a write failed.
    std::uint64_t blocks = 0;
    std::vector<Guid> failed;
    bool in_sync = false;
    std::vector<Guid> drifted;
    std::uint64_t drifted_blocks = 0;
  };

  // Called on the connections' threads, so that a trap never waits for a wave.
  struct Listeners {
    std::function<void(SmEvents)> on_sm_events;  // From the master alone.
    std::function<void(std::uint64_t blocks)> on_sweep;
    std::function<void(bool someone_left)> on_change;
  };

  Plugins(Descriptor socket, std::filesystem::path path, std::chrono::milliseconds sweep_hold,
          Listeners listeners);

  // Sets the map that defines our subnet. A plug-in whose port is not in the map is ignored.
  void Follow(std::shared_ptr<const Map> map);
  void ShareAddresses();  // Sends the map's LIDs to each plug-in that lacks them.

  std::optional<Master> master() const;
  // Unlike master(), this also counts a master whose port the map only remembers. While there is no
  // map, any master counts.
  bool HasMaster() const;
  bool IsConnected(Guid port) const;             // Whether or not its SM is master.
  std::vector<Guid> foreign_subnet_sms() const;  // The ports of other subnets' SMs.

  void ReleaseSweep(std::uint64_t number);
  void RequestSweep();

  // Writes one wave: `master` holds the routes `from`, and is to write `to`. Waits for the
  // switches' answers, and calls `on_slow` once if that takes long. Returns nothing if the master
  // was lost, replaced or stuck. The plug-in then reconnects and sends a new LFT snapshot.
  std::optional<Written> Write(const Master& master, const Routes& from, const Routes& to,
                               const opensm::SwitchPaths& paths, const std::stop_token& stop,
                               const std::function<void()>& on_slow);

 private:
  struct Plugin {
    Master about;
    bool is_master = false;
    std::uint64_t generation = 0;
    SmEvents missed;  // Kept until the plug-in is known to be this subnet's master.
    std::vector<opensm::Address> addresses;
    std::shared_ptr<const opensm::ToDaemon> answer;
  };

  void OnMessage(const Connection& from, const opensm::ToDaemon* message);
  void OnState(Plugin& plugin, const Connection& from, const opensm::ToDaemon& message) const;
  bool IsOurs(const Plugin& plugin) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const Plugin* FindMaster() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForwardSmEvents() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::chrono::milliseconds sweep_hold_;
  const Listeners listeners_;
  mutable Mutex mutex_;  // Held while the listeners run.
  std::condition_variable_any message_arrived_;
  std::shared_ptr<const Map> map_ ABSL_GUARDED_BY(mutex_);
  std::map<Connection, Plugin> plugins_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t last_snapshot_id_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_sweeping_ ABSL_GUARDED_BY(mutex_) = false;  // As the listener was last told.
  PluginListener listener_;
};

}  // namespace mapperd
