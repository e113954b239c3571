// Writes a map's routes to the switches' LFTs, in safe waves, through the plug-in in the master
// OpenSM.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>

#include "absl/status/statusor.h"
#include "mapperd/install/sm_events.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

class Store;

// A map to be installed in the switches and then, if it is committed, published to the clients.
struct InstallRequest {
  std::shared_ptr<const Map> map;
  // The previous committed map, and the record of `map`. Neither is set if `map` was loaded from
  // the store.
  std::shared_ptr<const Map> previous;
  EpochRecord record;
  std::shared_ptr<Store> store;  // The store that holds the map's record.
  bool is_provisional = false;
  bool already_installed = false;  // By an earlier coordinator, so it needs no plug-in here.
  bool installed = false;          // The result of the last attempt.
};

// The numbers of LFT blocks, by the switch's node GUID.
using Blocks = std::map<Guid, std::vector<int>>;

// Has threads of its own. No call blocks, and any thread may make one.
class Installer {
 public:
  // Called on the installer's threads.
  struct Listeners {
    std::function<void(SmEvents)> on_sm_events;
    std::function<void(bool)> on_local_master;  // Whether this node has the master SM.
                                                // After each attempt, even a failed one.
    std::function<void(InstallRequest)> on_attempt;
    // A newer map came before any attempt ended.
    std::function<void(InstallRequest)> on_superseded;
  };

  static absl::StatusOr<std::unique_ptr<Installer>> Start(const std::filesystem::path& run_dir,
                                                          std::chrono::milliseconds sweep_hold,
                                                          StatusRegistry& registry,
                                                          Listeners listeners);
  // Starts the installer of observe mode, which writes nothing.
  static absl::StatusOr<std::unique_ptr<Installer>> StartNull(const std::filesystem::path& run_dir,
                                                              StatusRegistry& registry,
                                                              Listeners listeners);
  virtual ~Installer() = default;

  // Supersedes the previous map, even between two of its waves. `snapshot_id` names the last
  // LftSnapshot that the map was compared with. Nothing is written if a later snapshot exists.
  virtual void Install(InstallRequest request, std::uint64_t snapshot_id) = 0;
  // Stops installing. A standby OpenSM on this node is still sent the LIDs in `map`.
  virtual void StopInstalling(std::shared_ptr<const Map> map) = 0;
  // Lets OpenSM's held sweep continue, after an attempt to install the latest map.
  virtual void ReleaseSweep(std::uint64_t number) = 0;
  // Reads these blocks back, and rewrites those that differ from the map.
  virtual void VerifyBlocks(Blocks blocks) = 0;
  // Starts a heavy sweep, for a change whose trap OpenSM did not get.
  virtual void RequestSweep() = 0;
};

}  // namespace mapperd
