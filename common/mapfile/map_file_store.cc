#include "common/mapfile/map_file_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/codec/codec.h"
#include "common/mapfile/patch.h"
#include "common/mapfile/reader/mapped_file.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using mapfile::FileImage;
using mapfile::Folder;

Folder SavedCopy(const std::filesystem::path& state_dir) {
  return {state_dir / "edition", Folder::Sync::kYes};
}

// Goes on after a failure, so that every damaged file is marked.
absl::Status CheckAll(const Folder& folder, std::span<const layout::File> files) {
  absl::Status status;
  for (const layout::File& file : files) status.Update(folder.Check(file));
  return status;
}

}  // namespace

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
    ASSIGN_OR_RETURN(images.emplace_back(), folder_.Read(file));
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

std::unique_ptr<MapFileStore> MapFileStore::Open(const std::filesystem::path& run_dir,
                                                 const std::filesystem::path& state_dir) {
  std::unique_ptr<MapFileStore> store(new MapFileStore(run_dir));
  if (!store->active_ && !state_dir.empty()) store->Restore(SavedCopy(state_dir));
  return store;
}

// The run folder is never synced. The digests find whatever a power cut damages there.
MapFileStore::MapFileStore(const std::filesystem::path& run_dir)
    : folder_(run_dir, Folder::Sync::kNo), inherited_(folder_.NamesInRoot()) {
  RemoveUnusedFiles();
  const std::optional<mapfile::RootContents> root = folder_.ReadRoot();
  if (!root) return;
  metadata_.epoch = root->metadata.epoch;
  bool is_intact = !root->files.empty();
  for (const layout::File& file : root->files) is_intact &= folder_.Read(file).ok();
  if (!is_intact) return;
  active_ = Track(root->files);
  metadata_ = root->metadata;
}

void MapFileStore::Restore(const Folder& saved) {
  std::optional<mapfile::RootContents> root = saved.ReadRoot();
  // No job may see epochs go back.
  if (!root || root->files.empty() || root->metadata.epoch < metadata_.epoch) return;
  root->metadata.installed = false;
  metadata_.own_ports = root->metadata.own_ports;
  if (folder_.CopyFrom(saved, root->files).ok()) {
    // If the folder cannot be written, the next call will fail too, and report it.
    Activate(Track(root->files), root->metadata).IgnoreError();
  }
  RemoveUnusedFiles();
}

absl::StatusOr<std::shared_ptr<const MapFileSet>> MapFileStore::Stage(const MapFileSet* base,
                                                                      std::string_view patch,
                                                                      const Digest& digest) {
  RemoveUnusedFiles();  // To make room.
  absl::StatusOr<std::vector<layout::File>> files = mapfile::ApplyPatch(
      base ? base->files() : std::span<const layout::File>(), patch, digest, folder_);
  absl::Status status = files.ok() ? CheckAll(folder_, *files) : files.status();
  if (status.ok()) return Track(*std::move(files));
  RemoveUnusedFiles();
  return status;
}

absl::Status MapFileStore::Activate(std::shared_ptr<const MapFileSet> file_set,
                                    RootMetadata metadata) {
  metadata.own_ports = metadata_.own_ports;
  RETURN_IF_ERROR(CheckAll(folder_, file_set->files()));
  RETURN_IF_ERROR(folder_.WriteRoot(metadata, file_set->files()));
  const bool has_changed = !active_ || active_->digest() != file_set->digest();
  active_ = std::move(file_set);
  metadata_ = std::move(metadata);
  inherited_.clear();
  absl::Status status = has_changed || !wake_pipe_ ? WakeWatchers() : absl::OkStatus();
  RemoveUnusedFiles();
  return status;
}

absl::Status MapFileStore::SetOwnPorts(const std::vector<Guid>& ports) {
  if (std::exchange(metadata_.own_ports, ports) == ports || !active_) return absl::OkStatus();
  return folder_.WriteRoot(metadata_, active_->files());
}

std::shared_ptr<const MapFileSet> MapFileStore::Track(std::vector<layout::File> files) {
  auto file_set = std::make_shared<const MapFileSet>(folder_, std::move(files));
  file_sets_.push_back(file_set);
  return file_set;
}

void MapFileStore::RemoveUnusedFiles() {
  mapfile::FileNames keep = inherited_;
  std::erase_if(file_sets_, [&](const std::weak_ptr<const MapFileSet>& tracked) {
    const std::shared_ptr<const MapFileSet> file_set = tracked.lock();
    if (file_set) keep.merge(mapfile::NamesOf(file_set->files()));
    return !file_set;
  });
  folder_.RemoveAllExcept(keep);
}

// Closing the last write end of a pipe gives POLLHUP to all its readers, so the writer needs no
// list of watchers. The next pipe is put in place before the old pipe closes, so that a watcher
// that wakes up opens the new pipe.
absl::Status MapFileStore::WakeWatchers() {
  const std::filesystem::path name = folder_.path() / layout::kWakePipe;
  const std::string temporary = name.string() + ".new";
  // Watchers that outlived an earlier daemon still hold that daemon's pipe. Wake them too.
  const Descriptor inherited(open(name.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  const Descriptor old = std::exchange(wake_pipe_, Descriptor());
  unlink(temporary.c_str());
  if (mkfifo(temporary.c_str(), 0600) != 0) return FileError("create", name);
  Descriptor next(open(temporary.c_str(), O_RDWR | O_CLOEXEC));
  if (!next || fchmod(next.get(), 0644) != 0 || rename(temporary.c_str(), name.c_str()) != 0) {
    return FileError("create", name);
  }
  wake_pipe_ = std::move(next);
  return absl::OkStatus();
}

absl::Status SaveMapFileSet(const std::filesystem::path& state_dir, const MapFileSet& file_set,
                            const RootMetadata& metadata) {
  const Folder saved = SavedCopy(state_dir);
  mapfile::FileNames keep = saved.NamesInRoot();
  absl::Status status = saved.CopyFrom(file_set.folder(), file_set.files());
  if (status.ok()) status = saved.WriteRoot(metadata, file_set.files());
  // After a failure, a power cut could leave the old root or the new root, so both keep their
  // files.
  if (status.ok()) keep.clear();
  keep.merge(saved.NamesInRoot());
  saved.RemoveAllExcept(keep);
  return status;
}

}  // namespace mapperd
