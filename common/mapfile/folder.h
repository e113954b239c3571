// A folder of map files, with a root file that lists the files of the current set. The run folder
// and the saved copy in the state folder both have this form.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/mapfile/file_image.h"
#include "core/fabric/map.h"

namespace mapperd {

// What the root file says about a map file set, besides listing its files.
struct RootMetadata {
  std::string cluster;
  Epoch epoch{};
  Time changed_at{};
  Time confirmed_at{};
  bool installed = false;
  // The coordinator's signed commit notice, kept for the daemon's next start. Opaque here.
  std::string proof;
  // This node's ports. Only MapFileStore::SetOwnPorts() changes them.
  std::vector<Guid> own_ports;
};

namespace mapfile {

struct RootContents {
  RootMetadata metadata;
  std::vector<layout::File> files;
};

using FileNames = std::set<std::string>;
FileNames NamesOf(std::span<const layout::File> files);

// Returns the bytes of a root file. A root for a remote reader omits `proof` and `own_ports`.
enum class RootFor { kFolder, kRemoteReader };
std::string RootImage(RootFor use, const RootMetadata& metadata,
                      std::span<const layout::File> files);

// Keeps no state but its path. Any number of threads may read, and one at a time may write. Every
// call returns FailedPrecondition for a file that is missing or damaged.
class Folder {
 public:
  enum class Sync : bool { kNo, kYes };  // Whether writes wait for fsync.
  Folder(std::filesystem::path path, Sync sync) : path_(std::move(path)), sync_(sync) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path PathOf(const layout::File& file) const;

  // Reads a file and checks its digest. It marks a damaged file, so that Check() fails from then
  // on.
  absl::StatusOr<FileImage> Read(const layout::File& file) const;
  // A cheap check: it calls stat(), and reads the file only if the file has been modified since
  // Write().
  absl::Status Check(const layout::File& file) const;
  // Writes a file atomically, unless an intact copy is already there.
  absl::Status Write(const FileImage& image) const;
  absl::Status CopyFrom(const Folder& other, std::span<const layout::File> files) const;

  // Returns nothing if the root is missing or damaged, or has a newer major version.
  std::optional<RootContents> ReadRoot() const;
  absl::Status WriteRoot(const RootMetadata& metadata, std::span<const layout::File> files) const;
  // Returns the files that the root lists. A root that exists but cannot be read may come from a
  // newer release and list any file, so the result is then every map file in the folder.
  FileNames NamesInRoot() const;

  // Removes map files and temporary files, except those in `keep`. A reader that has mapped a
  // removed file can go on using it. A reader that fails to open it reads the root again.
  void RemoveAllExcept(const FileNames& keep) const;

 private:
  FileNames List() const;
  absl::Status Put(const std::filesystem::path& path, std::string_view bytes, long stamp) const;
  absl::Status SyncDirectory() const;

  std::filesystem::path path_;
  Sync sync_;
};

}  // namespace mapfile
}  // namespace mapperd
