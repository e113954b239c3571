#include "common/mapfile/map_file_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/mapfile/patch.h"
#include "common/mapfile/stored_file_set.h"

namespace mapperd {
namespace edition {
namespace {

Folder SavedCopy(const std::filesystem::path& state_dir) {
  return {state_dir / "edition", Folder::Sync::kYes};
}

absl::Status CheckAll(const Folder& folder, std::span<const layout::File> files) {
  absl::Status status;
  for (const layout::File& file : files) status.Update(folder.Check(file));
  return status;
}

class FolderShelf final : public MapFileStore {
 public:
  // The run folder is not synced: what a power cut leaves there is checked like anything else.
  explicit FolderShelf(const std::filesystem::path& run_dir)
      : folder_(run_dir, Folder::Sync::kNo), rooted_(folder_.Rooted()) {
    Sweep();
    const std::optional<Listing> root = folder_.ReadRoot();
    if (!root) return;
    label_.epoch = root->label.epoch;
    bool sound = !root->files.empty();
    for (const layout::File& file : root->files) sound &= folder_.Read(file).ok();
    if (!sound) return;
    active_ = Track(root->files);
    label_ = root->label;
  }

  void Restore(const Folder& saved) {
    std::optional<Listing> root = saved.ReadRoot();
    // No job may see epochs go back.
    if (!root || root->files.empty() || root->label.epoch < label_.epoch) return;
    root->label.installed = false;
    label_.own_ports = root->label.own_ports;
    if (folder_.CopyFrom(saved, root->files).ok()) {
      Activate(Track(root->files), root->label).IgnoreError();  // The next call will say.
    }
    Sweep();
  }

  std::shared_ptr<const MapFileSet> active() const override { return active_; }
  const RootMetadata& label() const override { return label_; }

  absl::StatusOr<std::shared_ptr<const MapFileSet>> Stage(const MapFileSet* base,
                                                          std::string_view patch,
                                                          const Digest& digest) override {
    Sweep();  // For the room.
    absl::StatusOr<std::vector<layout::File>> files = ApplyPatch(
        base ? StoredFileSet::Of(*base).files() : std::span<const layout::File>(), patch, digest,
        [&](const layout::File& file) { return folder_.Read(file); },
        [&](const FileImage& part) { return folder_.Write(part); });
    absl::Status status = files.ok() ? CheckAll(folder_, *files) : files.status();
    if (status.ok()) return Track(*std::move(files));
    Sweep();
    return status;
  }

  absl::Status Activate(std::shared_ptr<const MapFileSet> edition, RootMetadata label) override {
    const std::span<const layout::File> files = StoredFileSet::Of(*edition).files();
    label.own_ports = label_.own_ports;
    absl::Status status = CheckAll(folder_, files);
    if (status.ok()) status = folder_.WriteRoot(label, files);
    if (!status.ok()) return status;
    const bool is_news = !active_ || active_->digest() != edition->digest();
    active_ = std::move(edition);
    label_ = std::move(label);
    rooted_.clear();
    if (is_news || !pipe_) status = Wake();
    Sweep();
    return status;
  }

  absl::Status SetOwnPorts(std::vector<Guid> ports) override {
    if (std::exchange(label_.own_ports, ports) == ports || !active_) return absl::OkStatus();
    return folder_.WriteRoot(label_, StoredFileSet::Of(*active_).files());
  }

 private:
  std::shared_ptr<const MapFileSet> Track(std::vector<layout::File> files) {
    auto edition = std::make_shared<const StoredFileSet>(folder_, std::move(files));
    editions_.push_back(edition);
    return edition;
  }

  void Sweep() {
    Names keep = rooted_;
    std::erase_if(editions_, [&](const std::weak_ptr<const StoredFileSet>& tracked) {
      const std::shared_ptr<const StoredFileSet> edition = tracked.lock();
      if (edition) keep.merge(NamesOf(edition->files()));
      return !edition;
    });
    folder_.Sweep(keep);
  }

  // Closing the last writing end of a pipe hangs up on all its readers, however many, and costs the
  // writer no state. The next pipe is in place first, so a woken watcher finds that one.
  absl::Status Wake() {
    const std::filesystem::path name = folder_.path() / layout::kWakePipe;
    const std::string draft = name.string() + ".new";
    // Watchers that outlived an earlier writer still hold its pipe.
    const Descriptor inherited(open(name.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    const Descriptor old = std::exchange(pipe_, Descriptor());
    unlink(draft.c_str());
    if (mkfifo(draft.c_str(), 0600) != 0) return FileError("create", name);
    Descriptor next(open(draft.c_str(), O_RDWR | O_CLOEXEC));
    if (!next || fchmod(next.get(), 0644) != 0 || rename(draft.c_str(), name.c_str()) != 0) {
      return FileError("create", name);
    }
    pipe_ = std::move(next);
    return absl::OkStatus();
  }

  const Folder folder_;
  Names rooted_;  // By an earlier daemon's root, until that is replaced.
  std::vector<std::weak_ptr<const StoredFileSet>> editions_;
  std::shared_ptr<const MapFileSet> active_;
  RootMetadata label_;
  Descriptor pipe_;
};

}  // namespace
}  // namespace edition

std::unique_ptr<MapFileStore> MapFileStore::Open(const std::filesystem::path& run_dir,
                                                 const std::filesystem::path& state_dir) {
  auto shelf = std::make_unique<edition::FolderShelf>(run_dir);
  if (!shelf->active() && !state_dir.empty()) shelf->Restore(edition::SavedCopy(state_dir));
  return shelf;
}

absl::Status SaveEdition(const std::filesystem::path& state_dir, const MapFileSet& edition,
                         const RootMetadata& label) {
  const auto& shelved = edition::StoredFileSet::Of(edition);
  const edition::Folder saved = edition::SavedCopy(state_dir);
  edition::Names keep = saved.Rooted();
  absl::Status status = saved.CopyFrom(shelved.folder(), shelved.files());
  if (status.ok()) status = saved.WriteRoot(label, shelved.files());
  // After a failure either root may be the one that lasts.
  if (status.ok()) keep.clear();
  keep.merge(saved.Rooted());
  saved.Sweep(keep);
  return status;
}

}  // namespace mapperd
