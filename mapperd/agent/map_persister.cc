#include "mapperd/agent/map_persister.h"

#include <malloc.h>

namespace mapperd {

void MapPersister::ShowOutcome(const absl::Status& outcome, StatusRegistry& registry) {
  std::vector<std::string> notes;
  if (!outcome.ok()) {
    notes.push_back("the map is not kept for after a reboot: " + std::string(outcome.message()));
  }
  registry.SetNotes(StatusRegistry::Topic::kSavedMap, std::move(notes));
}

void MapPersister::NoteActivation(bool is_new) {
  // The first activation always counts: the previous run may not have saved the active file set.
  if (is_new || active_version_ == 0) ++active_version_;
}

void MapPersister::Tick(Clock::time_point now) {
  if (saved_version_ == active_version_ || now < next_save_at_) return;
  const auto save = [this, file_set = store_.active(), metadata = store_.metadata(),
                     version = active_version_] { Save(*file_set, metadata, version); };
  if (writer_->Add(save)) next_save_at_ = now + kSaveInterval;
}

void MapPersister::Finish() {
  if (!writer_) return;
  writer_.reset();
  if (saved_version_ != active_version_) Save(*store_.active(), store_.metadata(), active_version_);
}

void MapPersister::Save(const MapFileSet& file_set, const RootMetadata& metadata,
                        std::uint64_t version) {
  const absl::Status outcome = SaveMapFileSet(state_dir_, file_set, metadata);
  if (outcome.ok()) saved_version_ = version;
  ShowOutcome(outcome, registry_);
  malloc_trim(0);
}

}  // namespace mapperd
