// Compiles maps and activates them in a run folder, as a daemon would, for libmapclient to read.
#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/status.h"
#include "core/fabric/map.h"

namespace mapperd {

// Use it from one thread at a time, and have only one writer in a folder. After a failure, readers
// still see a whole map, and the call may be retried. The files outlive the writer.
class MapFileWriter {
 public:
  explicit MapFileWriter(const std::filesystem::path& run_dir);
  MapFileWriter(MapFileWriter&&) noexcept;
  MapFileWriter& operator=(MapFileWriter&&) noexcept;
  ~MapFileWriter();

  // The epoch that the folder holds, perhaps from an earlier writer, or 0. A daemon with a new
  // store starts after it, so that no job sees epochs go back.
  Epoch epoch() const;

  // Activates `map` and wakes the watchers. Files that have not changed are not rewritten. A new
  // map is marked as not installed, and as confirmed at its changed_at. Publishing the same map
  // again keeps its confirmation.
  absl::Status Publish(const Map& map);
  // Publish() and Confirm() in one step, so that no reader sees the state between them.
  absl::Status Publish(const Map& map, Time confirmed_at, bool installed);

  // Rewrites only the root, and wakes nobody. FailedPrecondition before the first Publish().
  absl::Status Confirm(Time confirmed_at, bool installed);

 private:
  class Folder;
  std::unique_ptr<Folder> folder_;
};

}  // namespace mapperd
