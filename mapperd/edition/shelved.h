// The one kind of edition: a list of files in a folder.
#pragma once

#include "mapperd/edition/folder.h"

namespace mapperd::edition {

class Shelved final : public Edition {
 public:
  Shelved(Folder folder, std::vector<layout::File> files)
      : folder_(std::move(folder)), files_(std::move(files)), digest_(DigestOf(files_)) {}
  static const Shelved& Of(const Edition& edition) { return dynamic_cast<const Shelved&>(edition); }

  const Digest& digest() const override { return digest_; }
  absl::StatusOr<Map> ReadMap() const override;
  absl::StatusOr<std::string> Whole() const override;
  std::optional<PortSighting> FindPort(Guid port) const override;

  const Folder& folder() const { return folder_; }
  std::span<const layout::File> files() const { return files_; }
  absl::StatusOr<std::vector<Part>> ReadAll() const;

 private:
  absl::StatusOr<layout::File> FileOf(layout::FileKind kind) const;
  absl::StatusOr<Part> Read(layout::FileKind kind) const;

  const Folder folder_;
  const std::vector<layout::File> files_;
  const Digest digest_;
};

}  // namespace mapperd::edition
