// Takes the switches from the tables that they hold to the committed ones, through the plug-in in
// the master OpenSM.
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

// A map on its way to the switches and, if it is committed, to the clients.
struct InstallRequest {
  std::shared_ptr<const Map> map;
  // The epoch before, and this one's record. Neither is set for a map from before a restart.
  std::shared_ptr<const Map> previous;
  EpochRecord record;
  std::shared_ptr<Store> store;  // Where its history is.
  bool is_provisional = false;
  bool stands = false;  // An earlier coordinator installed these routes, so no plug-in need say so.
  bool installed = false;
};

// Table blocks, by switch.
using Blocks = std::map<Guid, std::vector<int>>;

// Has threads of its own. No call blocks, and any thread may make one.
class Installer {
 public:
  // Called on the installer's threads.
  struct Listeners {
    std::function<void(SmEvents)> on_news;
    std::function<void(bool)> on_beside_master;      // When a master OpenSM comes or goes here.
    std::function<void(InstallRequest)> on_attempt;  // After each, failed ones too.
    std::function<void(InstallRequest)>
        on_superseded;  // For a map that no attempt was finished on.
  };

  static absl::StatusOr<std::unique_ptr<Installer>> Start(const std::filesystem::path& run_dir,
                                                          std::chrono::milliseconds sweep_hold,
                                                          StatusRegistry& registry,
                                                          Listeners listeners);
  // For observe mode, where a map is what the switches hold and nothing is written.
  static absl::StatusOr<std::unique_ptr<Installer>> StandBy(const std::filesystem::path& run_dir,
                                                            StatusRegistry& registry,
                                                            Listeners listeners);
  virtual ~Installer() = default;

  // Supersedes the last map, even between two of its waves. `holding` is the latest LftSnapshot
  // that the map was weighed against.
  virtual void Install(InstallRequest release, std::uint64_t holding) = 0;
  // Installs nothing more, and only keeps a standby OpenSM told of the LIDs in `map`.
  virtual void Watch(std::shared_ptr<const Map> map) = 0;
  // Lets a waiting sweep go on once the maps given so far have been attempted.
  virtual void ReleaseSweep(std::uint64_t number) = 0;
  // Has the blocks read back, and mended if they have drifted.
  virtual void Doubt(Blocks blocks) = 0;
  // For a change that OpenSM has not heard of.
  virtual void RequestSweep() = 0;
};

}  // namespace mapperd
