#include "common/mapfile/map_file_set.h"

#include "common/codec/codec.h"
#include "common/mapfile/patch.h"
#include "common/mapfile/reader/mapped_file.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {

using mapfile::FileImage;

absl::StatusOr<layout::File> MapFileSet::FileOf(layout::FileKind kind) const {
  const auto file = std::ranges::find(files_, kind, &layout::File::kind);
  if (file != files_.end()) return *file;
  return absl::UnimplementedError(
      fmt::format("the map has no file of the kind \"{}\": use a newer release", kind.data()));
}

absl::StatusOr<FileImage> MapFileSet::Read(layout::FileKind kind) const {
  ASSIGN_OR_RETURN(const layout::File file, FileOf(kind));
  return folder_.Read(file);
}

absl::StatusOr<std::vector<FileImage>> MapFileSet::ReadAll() const {
  std::vector<FileImage> images;
  for (const layout::File& file : files_) {
    ASSIGN_OR_RETURN(FileImage image, folder_.Read(file));
    images.push_back(std::move(image));
  }
  return images;
}

absl::StatusOr<Map> MapFileSet::ReadMap() const {
  ASSIGN_OR_RETURN(const FileImage base, Read(layout::kBaseFile));
  ASSIGN_OR_RETURN(const FileImage nodes, Read(layout::kNodesFile));
  ASSIGN_OR_RETURN(const FileImage columns, Read(layout::kColumnsFile));
  ASSIGN_OR_RETURN(const Map map, DecodeMap(base.bytes));
  return ApplyBareDelta(map, nodes.bytes, columns.bytes);
}

absl::StatusOr<std::string> MapFileSet::FullPatch() const {
  ASSIGN_OR_RETURN(const std::vector<FileImage> images, ReadAll());
  return mapfile::MakePatch({}, images);
}

std::optional<PortObservation> MapFileSet::FindPort(Guid port) const {
  const auto open = [&](layout::FileKind kind, layout::MappedFile& mapped) {
    const absl::StatusOr<layout::File> file = FileOf(kind);
    return file.ok() && mapped.Open(folder_.PathOf(*file).c_str()) == layout::Opened::kOk;
  };
  layout::MappedFile hosts, states;
  layout::FoundPort found;
  if (!open(layout::kHostsFile, hosts) || !open(layout::kStatesFile, states) ||
      layout::FindPort(hosts, Raw(port), found) != layout::Found::kYes) {
    return std::nullopt;
  }
  const auto state = states.Read<std::uint8_t>(layout::Kind::kPortStates, found.index);
  if (!state || *state < 1 || *state > Raw(PortState::kActive) + 1) return std::nullopt;
  return PortObservation{port, static_cast<PortState>(*state - 1), Lid{found.lid}};
}

}  // namespace mapperd
