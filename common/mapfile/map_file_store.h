// A node's map file sets: the active set, which libmapclient reads, and the sets that are staged to
// follow it.
//
// A map file set is one map in the form of the files that every node keeps. The coordinator
// compiles the files once. Other nodes only apply a patch to their bytes and check a digest, so
// they need not understand what the files contain.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/files.h"
#include "common/mapfile/folder.h"
#include "core/fabric/cluster_ids.h"
#include "core/fabric/host_report.h"
#include "core/fabric/map.h"

namespace mapperd {

// A list of files in a folder. It is immutable and safe on any thread. It keeps no file's contents
// in memory, so each call reads the disk, and returns FailedPrecondition if a file is missing or
// damaged. MapFileStore keeps the files for as long as somebody holds the pointer that it gave out.
class MapFileSet {
 public:
  MapFileSet(mapfile::Folder folder, std::vector<layout::File> files)
      : folder_(std::move(folder)), files_(std::move(files)), digest_(mapfile::DigestOf(files_)) {}

  const Digest& digest() const { return digest_; }
  const mapfile::Folder& folder() const { return folder_; }
  std::span<const layout::File> files() const { return files_; }

  // Decodes the whole map, which equals the map that was compiled.
  absl::StatusOr<Map> ReadMap() const;
  absl::StatusOr<std::vector<mapfile::FileImage>> ReadAll() const;
  // Returns a patch that creates this file set on a node that has none.
  absl::StatusOr<std::string> FullPatch() const;
  // Returns the state and LID that the map has for a port, or nothing if it lacks the port. A port
  // that is absent, and that the map only remembers, is kDown. Takes microseconds.
  std::optional<PortObservation> FindPort(Guid port) const;

 private:
  absl::StatusOr<layout::File> FileOf(layout::FileKind kind) const;
  absl::StatusOr<mapfile::FileImage> Read(layout::FileKind kind) const;

  const mapfile::Folder folder_;
  const std::vector<layout::File> files_;
  const Digest digest_;
};

// Use it from one thread. A run folder may have only one store, which LockFolder() ensures. After
// a failed call, readers still see a whole map, and the call may be retried. The files of the
// active set stay when the store is destroyed.
class MapFileStore {
 public:
  // Finds the set that was last active in `run_dir`. If that is missing or damaged, it activates
  // the copy saved in `state_dir`, marked as not installed. It ignores a saved copy that is
  // damaged, or older than the root in `run_dir`. An empty `state_dir` means that there is no copy.
  static std::unique_ptr<MapFileStore> Open(const std::filesystem::path& run_dir,
                                            const std::filesystem::path& state_dir);

  std::shared_ptr<const MapFileSet> active() const { return active_; }  // Null if there is none.
  // The metadata of the active set. Even without an active set, its epoch is that of the last root
  // that readers saw.
  const RootMetadata& metadata() const { return metadata_; }

  // Applies `patch` to `base`, which is null for a full patch, and writes the resulting files. The
  // patch is untrusted. Readers see no change. Once the last pointer to the result is gone, a later
  // call removes its files.
  //   DataLoss, OutOfRange  the patch is malformed or too large, or does not give `digest`
  //   FailedPrecondition    a file of `base` is missing or damaged: stage a full patch to repair it
  //   any other             the folder cannot be read or written
  absl::StatusOr<std::shared_ptr<const MapFileSet>> Stage(const MapFileSet* base,
                                                          std::string_view patch,
                                                          const Digest& digest);

  // Makes `file_set`, which must come from this store, the one that readers see, by replacing the
  // root. Wakes the watchers unless that set was already active.
  //   FailedPrecondition  one of its files is missing or damaged: stage a full patch to repair it
  absl::Status Activate(std::shared_ptr<const MapFileSet> file_set, RootMetadata metadata);
  // Tells readers which host they are on. Without an active set, this takes effect at Activate().
  absl::Status SetOwnPorts(const std::vector<Guid>& ports);

 private:
  explicit MapFileStore(const std::filesystem::path& run_dir);
  void Restore(const mapfile::Folder& saved);
  std::shared_ptr<const MapFileSet> Track(std::vector<layout::File> files);
  void RemoveUnusedFiles();
  absl::Status WakeWatchers();

  const mapfile::Folder folder_;
  mapfile::FileNames inherited_;  // Listed by an earlier daemon's root, and kept until Activate().
  std::vector<std::weak_ptr<const MapFileSet>> file_sets_;
  std::shared_ptr<const MapFileSet> active_;
  RootMetadata metadata_;
  Descriptor wake_pipe_;
};

// Saves a copy of `file_set` in `state_dir`, for use after a reboot. Writes only the files that the
// last copy lacks. A failure or a power cut leaves the last copy whole. It waits for fsync, so call
// it on a thread that may block.
absl::Status SaveMapFileSet(const std::filesystem::path& state_dir, const MapFileSet& file_set,
                            const RootMetadata& metadata);

}  // namespace mapperd
