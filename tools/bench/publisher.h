// A real MapFileStore and MapSource, with no daemon around them.
#pragma once

#include "common/mapfile/map_compiler.h"
#include "mapperd/agent/map_source.h"
#include "tools/sim/files.h"

namespace mapperd::test {

class Publisher {
 public:
  Publisher() { shelf_->SetOwnPorts({Guid{0x1234}}).IgnoreError(); }

  const std::filesystem::path& run_dir() const { return scratch_.path(); }
  MapSource& source() { return source_; }

  void Publish(const Map& map) {
    print_ = CompileMap(print_.get(), map).value();
    const auto staged = shelf_->Stage(shelf_->active().get(), print_->patch(), print_->digest());
    Activate(staged.value(),
             {map.cluster, map.epoch, map.changed_at, map.changed_at, false, "proof"});
  }

  void Confirm(Time at, bool installed) {
    RootMetadata label = shelf_->label();
    label.confirmed_at = at;
    label.installed = installed;
    Activate(shelf_->active(), label);
  }

 private:
  void Activate(const std::shared_ptr<const MapFileSet>& edition, const RootMetadata& label) {
    if (!shelf_->Activate(edition, label).ok()) throw std::runtime_error("cannot activate");
    source_.Publish(*edition, shelf_->label());
  }

  const ScratchDir scratch_;
  const std::unique_ptr<MapFileStore> shelf_ = MapFileStore::Open(scratch_.path(), {});
  std::shared_ptr<const MapImage> print_;
  MapSource source_;
};

// Returns every message that the stream has ready.
inline std::vector<std::string> Drain(Stream& stream) {
  std::vector<std::string> pieces;
  while (const auto piece = stream.Next().value()) pieces.push_back(*piece);
  return pieces;
}

}  // namespace mapperd::test
