// The one kind of edition: a list of files in a folder.
#pragma once

#include "common/mapfile/folder.h"

namespace mapperd::edition {

class StoredFileSet final : public MapFileSet {
 public:
  StoredFileSet(Folder folder, std::vector<layout::File> files)
      : folder_(std::move(folder)), files_(std::move(files)), digest_(DigestOf(files_)) {}
  static const StoredFileSet& Of(const MapFileSet& edition) {
    return dynamic_cast<const StoredFileSet&>(edition);
  }

  const Digest& digest() const override { return digest_; }
  absl::StatusOr<Map> ReadMap() const override;
  absl::StatusOr<std::string> Whole() const override;
  std::optional<PortObservation> FindPort(Guid port) const override;

  const Folder& folder() const { return folder_; }
  std::span<const layout::File> files() const { return files_; }
  absl::StatusOr<std::vector<FileImage>> ReadAll() const;

 private:
  absl::StatusOr<layout::File> FileOf(layout::FileKind kind) const;
  absl::StatusOr<FileImage> Read(layout::FileKind kind) const;

  const Folder folder_;
  const std::vector<layout::File> files_;
  const Digest digest_;
};

}  // namespace mapperd::edition
