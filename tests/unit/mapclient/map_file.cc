#include "tests/unit/mapclient/map_file.h"

#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"

namespace mapperd {

class MapFileWriter::Folder {
 public:
  explicit Folder(const std::filesystem::path& path) : store_(MapFileStore::Open(path, {})) {}

  const RootMetadata& metadata() const { return store_->metadata(); }

  absl::Status Publish(const Map& map, std::optional<Time> confirmed_at, bool installed) {
    std::shared_ptr<const MapFileSet> active = store_->active();
    if (!image_ && active) image_ = LoadMapImage(*active).value_or(nullptr);
    const absl::StatusOr<std::shared_ptr<const MapImage>> compiled = CompileMap(image_.get(), map);
    if (!compiled.ok()) return compiled.status();
    image_ = *compiled;
    auto staged = store_->Stage(active.get(), image_->patch(), image_->digest());
    if (!staged.ok()) staged = store_->Stage(nullptr, image_->FullPatch(), image_->digest());
    if (!staged.ok()) return staged.status();
    const bool same = active && active->digest() == image_->digest();
    active.reset();  // So that its files go at once.
    if (same && !confirmed_at) return store_->Activate(*staged, metadata());
    return store_->Activate(*staged, {map.cluster, map.epoch, map.changed_at,
                                      confirmed_at.value_or(map.changed_at), installed});
  }

  absl::Status Confirm(Time confirmed_at, bool installed) {
    if (!image_ || !store_->active()) {
      return absl::FailedPreconditionError("no map has been published to confirm");
    }
    RootMetadata next = metadata();
    next.confirmed_at = confirmed_at;
    next.installed = installed;
    return store_->Activate(store_->active(), std::move(next));
  }

 private:
  const std::unique_ptr<MapFileStore> store_;
  std::shared_ptr<const MapImage> image_;
};

MapFileWriter::MapFileWriter(const std::filesystem::path& run_dir)
    : folder_(std::make_unique<Folder>(run_dir)) {}
MapFileWriter::MapFileWriter(MapFileWriter&&) noexcept = default;
MapFileWriter& MapFileWriter::operator=(MapFileWriter&&) noexcept = default;
MapFileWriter::~MapFileWriter() = default;

Epoch MapFileWriter::epoch() const { return folder_->metadata().epoch; }

absl::Status MapFileWriter::Publish(const Map& map) {
  return folder_->Publish(map, std::nullopt, false);
}

absl::Status MapFileWriter::Publish(const Map& map, Time confirmed_at, bool installed) {
  return folder_->Publish(map, confirmed_at, installed);
}

absl::Status MapFileWriter::Confirm(Time confirmed_at, bool installed) {
  return folder_->Confirm(confirmed_at, installed);
}

}  // namespace mapperd
