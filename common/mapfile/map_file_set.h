// A map file set is one map in the form of the files that every node keeps. The coordinator
// compiles the files once. Other nodes only apply a patch to their bytes and check a digest, so
// they need not understand what the files contain.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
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

}  // namespace mapperd
