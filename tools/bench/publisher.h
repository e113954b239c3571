// A real MapFileStore and MapSource, with no daemon around them.
#pragma once

#include "common/mapfile/map_compiler.h"
#include "mapperd/agent/map_source.h"
#include "tools/sim/files.h"

namespace mapperd::test {

class Publisher {
 public:
  Publisher() { file_store_->SetOwnPorts({Guid{0x1234}}).IgnoreError(); }

  const std::filesystem::path& run_dir() const { return scratch_.path(); }
  MapSource& source() { return source_; }

  void Publish(const Map& map) {
    image_ = CompileMap(image_.get(), map).value();
    const auto staged =
        file_store_->Stage(file_store_->active().get(), image_->patch(), image_->digest());
    Activate(staged.value(),
             {map.cluster, map.epoch, map.changed_at, map.changed_at, false, "proof"});
  }

  void Confirm(Time at, bool installed) {
    RootMetadata metadata = file_store_->metadata();
    metadata.confirmed_at = at;
    metadata.installed = installed;
    Activate(file_store_->active(), metadata);
  }

 private:
  void Activate(const std::shared_ptr<const MapFileSet>& file_set, const RootMetadata& metadata) {
    if (!file_store_->Activate(file_set, metadata).ok())
      throw std::runtime_error("cannot activate");
    source_.Publish(*file_set, file_store_->metadata());
  }

  const ScratchDir scratch_;
  const std::unique_ptr<MapFileStore> file_store_ = MapFileStore::Open(scratch_.path(), {});
  std::shared_ptr<const MapImage> image_;
  MapSource source_;
};

// Returns every message that the stream has ready.
inline std::vector<std::string> Drain(Stream& stream) {
  std::vector<std::string> pieces;
  while (const auto piece = stream.Next().value()) pieces.push_back(*piece);
  return pieces;
}

}  // namespace mapperd::test
