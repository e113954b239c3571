// A node's editions: the active one, which libmapclient reads, and those staged to follow it.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "common/mapfile/map_file_set.h"

namespace mapperd {

// What is said of an edition, beside its files.
struct RootMetadata {
  std::string cluster;
  Epoch epoch{};
  Time changed_at{};
  Time confirmed_at{};
  bool installed = false;
  std::string proof;  // Any bytes, kept for the next start: the coordinator's signed word.
  std::vector<Guid> own_ports;  // This node's. Only SetOwnPorts() changes them.
};

// For one thread, and one shelf in a folder: see LockFolder(). After a failure readers still see a
// whole map, and the call may be tried again. The active edition's files outlive the shelf.
class MapFileStore {
 public:
  // Finds the edition that was active: in `run_dir`, else the one saved in `state_dir`, which it
  // activates again, as not installed. What is missing or damaged counts as none, as does a
  // saved one that is older than the last root. An empty `state_dir` has none.
  static std::unique_ptr<MapFileStore> Open(const std::filesystem::path& run_dir,
                                            const std::filesystem::path& state_dir);
  virtual ~MapFileStore() = default;

  virtual std::shared_ptr<const MapFileSet> active() const = 0;  // Or null.
  // The active edition's. With none, its epoch is still that of the last root that readers saw.
  virtual const RootMetadata& label() const = 0;

  // Writes the files of the edition that `patch`, which may be any bytes, makes of `base`, or of
  // nothing. Readers see no change. The files go some time after the last pointer does.
  //   DataLoss, OutOfRange  the patch is bad, too large, or gives another digest
  //   any other             the folder cannot be written, or `base` was damaged there
  virtual absl::StatusOr<std::shared_ptr<const MapFileSet>> Stage(const MapFileSet* base,
                                                                  std::string_view patch,
                                                                  const Digest& digest) = 0;

  // Swaps the root, and wakes the watchers unless the edition is the active one already. The
  // edition is one that this shelf gave. FailedPrecondition, here or from Stage() or an edition,
  // means that a file is missing or damaged: staging a whole patch mends it.
  virtual absl::Status Activate(std::shared_ptr<const MapFileSet> edition, RootMetadata label) = 0;
  // Tells readers which host they are on, now or with the first edition.
  virtual absl::Status SetOwnPorts(std::vector<Guid> ports) = 0;
};

// Keeps a copy in `state_dir` for after a reboot, and writes only the files that it lacks. A
// failure or a power cut leaves the last copy. It waits for the disk, so give it a thread.
absl::Status SaveEdition(const std::filesystem::path& state_dir, const MapFileSet& edition,
                         const RootMetadata& label);

}  // namespace mapperd
