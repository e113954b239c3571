// Compiles maps and activates them in a run folder, as a daemon would, for libmapclient to read.
#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/status.h"
#include "core/fabric/map.h"

namespace mapperd {

// For one thread at a time, and one writer in a folder: see LockFolder(). After a failure readers
// still see a whole map, and the call may be tried again. The files outlive the writer.
class MapFileWriter {
 public:
  explicit MapFileWriter(const std::filesystem::path& run_dir);
  MapFileWriter(MapFileWriter&&) noexcept;
  MapFileWriter& operator=(MapFileWriter&&) noexcept;
  ~MapFileWriter();

  // The epoch that the folder holds, perhaps from an earlier writer, or 0. A daemon with a new
  // store starts after it, so that no job sees epochs go back.
  Epoch epoch() const;

  // Swaps in `map` and wakes the watchers. A file that is already right is not written. A new map
  // is not installed and was confirmed when it changed; the same map again keeps its confirmation.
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
