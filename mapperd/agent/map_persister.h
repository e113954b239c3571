// Saves a copy of the active map file set in state_dir, so that the node has a map straight after a
// reboot. A failed save does not affect running jobs: after a reboot, the node would only have to
// wait for the cluster.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

#include "common/base/clock.h"
#include "common/base/task_queue.h"
#include "common/mapfile/map_file_store.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Only the agent's thread may call it. Saves run on another thread, so only Finish() waits for the
// disk.
class MapPersister {
 public:
  // The shortest time between two saves. Every reboot in the cluster makes a new map, and should
  // not cost every node a write to its disk.
  static constexpr std::chrono::minutes kSaveInterval{1};

  MapPersister(std::filesystem::path state_dir, const MapFileStore& store, StatusRegistry& registry)
      : state_dir_(std::move(state_dir)), store_(store), registry_(registry) {}

  // Posts a note that says why there is no saved copy. An OK status clears the note.
  static void ShowOutcome(const absl::Status& outcome, StatusRegistry& registry);

  // Call after each activation. `is_new` is false if the same file set was already active.
  void NoteActivation(bool is_new);
  // Starts a save if the active file set is unsaved, or its save has failed.
  void Tick(Clock::time_point now);
  // Saves the active file set if it is still unsaved. Afterwards only Finish() may be called, and
  // calling it again does nothing.
  void Finish();

 private:
  void Save(const MapFileSet& file_set, const RootMetadata& metadata, std::uint64_t version);

  const std::filesystem::path state_dir_;
  const MapFileStore& store_;
  StatusRegistry& registry_;
  std::uint64_t active_version_ = 0;              // Counts the file sets that have become active.
  std::atomic<std::uint64_t> saved_version_ = 0;  // Set when a save has succeeded.
  Clock::time_point next_save_at_ = Clock::time_point::min();
  std::optional<TaskQueue> writer_{1};
};

}  // namespace mapperd
