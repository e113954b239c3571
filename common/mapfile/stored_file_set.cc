#include "common/mapfile/stored_file_set.h"

#include "common/codec/codec.h"
#include "common/mapfile/patch.h"
#include "common/mapfile/reader/mapped_file.h"
#include "fmt/core.h"

namespace mapperd::edition {

absl::StatusOr<layout::File> StoredFileSet::FileOf(layout::FileKind kind) const {
  const auto file = std::ranges::find(files_, kind, &layout::File::kind);
  if (file != files_.end()) return *file;
  return absl::UnimplementedError(
      fmt::format("the map has no file of the kind \"{}\": use a newer release", kind.data()));
}

absl::StatusOr<FileImage> StoredFileSet::Read(layout::FileKind kind) const {
  const absl::StatusOr<layout::File> file = FileOf(kind);
  if (!file.ok()) return file.status();
  return folder_.Read(*file);
}

absl::StatusOr<std::vector<FileImage>> StoredFileSet::ReadAll() const {
  std::vector<FileImage> parts;
  for (const layout::File& file : files_) {
    const absl::StatusOr<FileImage> part = folder_.Read(file);
    if (!part.ok()) return part.status();
    parts.push_back(*part);
  }
  return parts;
}

absl::StatusOr<Map> StoredFileSet::ReadMap() const {
  const absl::StatusOr<FileImage> base = Read(layout::kBaseFile);
  if (!base.ok()) return base.status();
  const absl::StatusOr<FileImage> nodes = Read(layout::kNodesFile);
  if (!nodes.ok()) return nodes.status();
  const absl::StatusOr<FileImage> columns = Read(layout::kColumnsFile);
  if (!columns.ok()) return columns.status();
  const absl::StatusOr<Map> map = DecodeMap(base->bytes);
  if (!map.ok()) return map.status();
  return ApplyBareDelta(*map, nodes->bytes, columns->bytes);
}

absl::StatusOr<std::string> StoredFileSet::Whole() const {
  const absl::StatusOr<std::vector<FileImage>> parts = ReadAll();
  if (!parts.ok()) return parts.status();
  return MakePatch({}, *parts);
}

std::optional<PortObservation> StoredFileSet::FindPort(Guid port) const {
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

}  // namespace mapperd::edition
