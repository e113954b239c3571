// A folder of editions' files, with a root that lists those of one. The run folder and the saved
// copy both have this form.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "common/mapfile/file_image.h"
#include "common/mapfile/map_file_store.h"

namespace mapperd::edition {

struct Listing {
  RootMetadata label;
  std::vector<layout::File> files;
};

using Names = std::set<std::string>;
Names NamesOf(std::span<const layout::File> files);

// The bytes of a root. One for a remote reader has neither the proof nor this node's own ports.
enum class RootFor { kFolder, kRemoteReader };
std::string RootImage(RootFor use, const RootMetadata& label, std::span<const layout::File> files);

// Holds no state. Any thread may read, and one at a time may write. A file that is missing or
// damaged is FailedPrecondition.
class Folder {
 public:
  enum class Sync : bool { kNo, kYes };
  Folder(std::filesystem::path path, Sync sync) : path_(std::move(path)), sync_(sync) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path PathOf(const layout::File& file) const;

  // Checks the digest. Damage that it finds is found by Check() from then on.
  absl::StatusOr<FileImage> Read(const layout::File& file) const;
  // Reads only a file that has been touched since Write().
  absl::Status Check(const layout::File& file) const;
  absl::Status Write(const FileImage& part) const;  // Unless it is there, and sound.
  absl::Status CopyFrom(const Folder& other, std::span<const layout::File> files) const;

  std::optional<Listing> ReadRoot() const;  // Nothing if it is missing, damaged or newer.
  absl::Status WriteRoot(const RootMetadata& label, std::span<const layout::File> files) const;
  // What the root names. One that cannot be read may be a newer release's, and name any file.
  Names Rooted() const;

  // Removes editions' files and drafts, except `keep`. A reader that holds a removed file keeps it,
  // and one that misses it reads the root again.
  void Sweep(const Names& keep) const;

 private:
  Names List() const;
  absl::Status Put(const std::filesystem::path& path, std::string_view bytes, long seal) const;
  absl::Status SyncNames() const;

  std::filesystem::path path_;
  Sync sync_;
};

}  // namespace mapperd::edition
