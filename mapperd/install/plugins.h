// The OpenSM plug-ins that are connected: the master's, any standby's, and any that has strayed
// here from another subnet of the same node.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "core/fabric/map.h"
#include "core/fabric/paths.h"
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
    absl::Status fault;  // Why it will write nothing.
    std::vector<std::string> overrides;
    std::optional<LftSnapshot> holding;  // None until it has read the switches.
  };

  struct SwitchPath {
    DirectedRoute route;
    bool is_live = false;  // The switch has an Active link, so its table may be in use.
    std::vector<int> suspect_blocks;
  };
  using SwitchPaths = absl::flat_hash_map<Guid, SwitchPath>;

  struct Written {
    Routes held;  // The wave's routes, less what was not written.
    std::uint64_t blocks = 0;
    std::vector<Guid> failed;
    bool in_step = false;
    std::vector<Guid> drifted;
    std::uint64_t drifted_blocks = 0;
  };

  // Called on the connections' threads, so that news of a fault never waits for a wave.
  struct Listeners {
    std::function<void(SmEvents)> on_news;  // From the master alone.
    std::function<void(std::uint64_t blocks)> on_sweep;
    std::function<void(bool someone_left)> on_change;
  };

  Plugins(Descriptor socket, std::filesystem::path path, std::chrono::milliseconds sweep_hold,
          Listeners listeners);

  // Only a plug-in on one of this map's ports is listened to, or given anything.
  void Follow(std::shared_ptr<const Map> map);
  void ShareAddresses();  // Those of that map, with each plug-in that lacks them.

  std::optional<Master> master() const;
  bool HasMaster() const;               // Also one that may be ours, as the map is old or missing.
  bool IsConnected(Guid port) const;    // Master or not.
  std::vector<Guid> strangers() const;  // Their ports.

  void ReleaseSweep(std::uint64_t number);
  void RequestSweep();

  // Has `master` go from `from`, which it holds, to `to`, and waits for the switches. Calls
  // `on_slow` once if that takes long. Nothing if it was lost, replaced or stuck: it then
  // reconnects and says what it holds.
  std::optional<Written> Write(const Master& master, const Routes& from, const Routes& to,
                               const SwitchPaths& paths, const std::stop_token& stop,
                               const std::function<void()>& on_slow);

 private:
  struct Plugin {
    Master about;
    bool is_master = false;
    std::uint64_t generation = 0;
    SmEvents missed;  // From before it was known to be this subnet's master.
    std::vector<opensm::Address> addresses;
    std::shared_ptr<const opensm::ToDaemon> answer;
  };

  void Hear(const Connection& from, const opensm::ToDaemon* message);
  void Greet(Plugin& plugin, const Connection& from, const opensm::ToDaemon& message) const;
  // These need the lock.
  bool IsOurs(const Plugin& plugin) const;
  const Plugin* FindMaster() const;
  void PassOnNews();

  const std::chrono::milliseconds sweep_hold_;
  const Listeners listeners_;
  mutable std::mutex mutex_;
  std::condition_variable_any heard_;
  std::shared_ptr<const Map> map_;
  std::map<Connection, Plugin> plugins_;
  std::uint64_t holdings_ = 0;
  bool is_sweeping_ = false;  // By the last news that was passed on.
  PluginListener listener_;
};

}  // namespace mapperd
