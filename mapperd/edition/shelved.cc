#include "mapperd/edition/shelved.h"

#include "fmt/core.h"
#include "mapperd/edition/mapped_file.h"
#include "mapperd/edition/patch.h"
#include "mapperd/store/codec.h"

namespace mapperd::edition {

absl::StatusOr<layout::File> Shelved::FileOf(layout::FileKind kind) const {
  const auto file = std::ranges::find(files_, kind, &layout::File::kind);
  if (file != files_.end()) return *file;
  return absl::UnimplementedError(
      fmt::format("the map has no file of the kind \"{}\": use a newer release", kind.data()));
}

absl::StatusOr<Part> Shelved::Read(layout::FileKind kind) const {
  const absl::StatusOr<layout::File> file = FileOf(kind);
  if (!file.ok()) return file.status();
  return folder_.Read(*file);
}

absl::StatusOr<std::vector<Part>> Shelved::ReadAll() const {
  std::vector<Part> parts;
  for (const layout::File& file : files_) {
    const absl::StatusOr<Part> part = folder_.Read(file);
    if (!part.ok()) return part.status();
    parts.push_back(*part);
  }
  return parts;
}

absl::StatusOr<Map> Shelved::ReadMap() const {
  const absl::StatusOr<Part> base = Read(layout::kBaseFile);
  if (!base.ok()) return base.status();
  const absl::StatusOr<Part> nodes = Read(layout::kNodesFile);
  if (!nodes.ok()) return nodes.status();
  const absl::StatusOr<Part> columns = Read(layout::kColumnsFile);
  if (!columns.ok()) return columns.status();
  const absl::StatusOr<Map> map = DecodeMap(base->bytes);
  if (!map.ok()) return map.status();
  return ApplyBareDelta(*map, nodes->bytes, columns->bytes);
}

absl::StatusOr<std::string> Shelved::Whole() const {
  const absl::StatusOr<std::vector<Part>> parts = ReadAll();
  if (!parts.ok()) return parts.status();
  return MakePatch({}, *parts);
}

std::optional<PortSighting> Shelved::FindPort(Guid port) const {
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
  return PortSighting{port, static_cast<PortState>(*state - 1), Lid{found.lid}};
}

}  // namespace mapperd::edition
