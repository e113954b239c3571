// Keeps a copy of the active edition in state_dir, for after a reboot. It costs jobs nothing if
// that fails: the node then waits for the cluster after a reboot.
#pragma once

#include <filesystem>
#include <optional>

#include "common/base/clock.h"
#include "common/base/task_queue.h"
#include "common/mapfile/map_file_store.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// For the node's thread, which it does not keep waiting for the disk until Finish().
class MapPersister {
 public:
  MapPersister(std::filesystem::path state_dir, const MapFileStore& shelf,
               StatusRegistry& registry);

  // Tells the admin why there is no copy, or clears that note.
  static void ShowOutcome(const absl::Status& outcome, StatusRegistry& registry);

  void NoteActivation(bool is_new_edition);
  void Tick(Clock::time_point now);  // Starts a save, if one is due.
  void Finish();                     // Saves what is left. Call nothing else afterwards.

 private:
  void Save(const MapFileSet& edition, const RootMetadata& label) const;

  const std::filesystem::path state_dir_;
  const MapFileStore& shelf_;
  StatusRegistry& registry_;
  bool is_unsaved_ = false;
  std::optional<Clock::time_point> saved_at_;
  std::optional<TaskQueue> worker_{1};
};

}  // namespace mapperd
