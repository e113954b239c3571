// A real shelf and MapSource, with no daemon around them.
#pragma once

#include "mapperd/edition/press.h"
#include "mapperd/service/map_source.h"
#include "tests/support/files.h"

namespace mapperd::test {

class Publisher {
 public:
  Publisher() { shelf_->SetOwnPorts({Guid{0x1234}}).IgnoreError(); }

  const std::filesystem::path& run_dir() const { return scratch_.path(); }
  MapSource& source() { return source_; }

  void Publish(const Map& map) {
    print_ = PrintMap(print_.get(), map).value();
    const auto staged = shelf_->Stage(shelf_->active().get(), print_->patch(), print_->digest());
    Activate(staged.value(),
             {map.cluster, map.epoch, map.changed_at, map.changed_at, false, "proof"});
  }

  void Confirm(Time at, bool installed) {
    Label label = shelf_->label();
    label.confirmed_at = at;
    label.installed = installed;
    Activate(shelf_->active(), label);
  }

 private:
  void Activate(const std::shared_ptr<const Edition>& edition, const Label& label) {
    if (!shelf_->Activate(edition, label).ok()) throw std::runtime_error("cannot activate");
    source_.Publish(*edition, shelf_->label());
  }

  const ScratchDir scratch_;
  const std::unique_ptr<Shelf> shelf_ = Shelf::Open(scratch_.path(), {});
  std::shared_ptr<const Print> print_;
  MapSource source_;
};

// All that the stream has to say for now.
inline std::vector<std::string> Drain(Stream& stream) {
  std::vector<std::string> pieces;
  while (const auto piece = stream.Next().value()) pieces.push_back(*piece);
  return pieces;
}

}  // namespace mapperd::test
