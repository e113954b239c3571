// Writes a map's routes to the switches' LFTs, in safe waves, through the plug-in in the master
// OpenSM. core/install/install_machine.h makes the decisions.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "common/base/clock.h"
#include "core/install/install_request.h"
#include "mapperd/install/sm_events.h"
#include "mapperd/install/sweep_settings.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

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
                                                          SweepSettings sweeps,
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
  virtual void RequestSweep() = 0;  // A heavy one.
  // Asks for a sweep of these switches, whose traps OpenSM did not get.
  virtual void ReportChanges(const std::set<Guid>& /*switches*/) {}
  // Tells the master's plug-in that the daemon will not route this subnet, so that OpenSM goes back
  // to its old engine.
  virtual void RefuseHandover() {}

  // True if the installer's thread has hung, for systemd's watchdog. A hung OpenSM does not count.
  virtual bool IsStuck(Clock::time_point /*now*/) const { return false; }
};

}  // namespace mapperd
