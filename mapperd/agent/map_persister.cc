#include "mapperd/agent/map_persister.h"

#include <malloc.h>

#include <utility>

namespace mapperd {
namespace {

// A node's disk should not feel every reboot in the cluster.
constexpr std::chrono::minutes kSaveEvery{1};

}  // namespace

MapPersister::MapPersister(std::filesystem::path state_dir, const MapFileStore& shelf,
                           StatusRegistry& registry)
    : state_dir_(std::move(state_dir)), shelf_(shelf), registry_(registry) {}

void MapPersister::ShowOutcome(const absl::Status& outcome, StatusRegistry& registry) {
  std::vector<std::string> notes;
  if (!outcome.ok()) {
    notes.push_back("the map is not kept for after a reboot: " + std::string(outcome.message()));
  }
  registry.SetNotes(StatusRegistry::Topic::kSavedMap, std::move(notes));
}

// The last daemon may not have saved the edition that this one found active.
void MapPersister::NoteActivation(bool is_new_edition) {
  is_unsaved_ |= is_new_edition || !saved_at_;
}

void MapPersister::Tick(Clock::time_point now) {
  if (!is_unsaved_ || (saved_at_ && now < *saved_at_ + kSaveEvery)) return;
  const auto save = [this, edition = shelf_.active(), label = shelf_.label()] {
    Save(*edition, label);
  };
  if (!worker_->Add(save)) return;
  is_unsaved_ = false;
  saved_at_ = now;
}

void MapPersister::Finish() {
  worker_.reset();
  if (std::exchange(is_unsaved_, false)) Save(*shelf_.active(), shelf_.label());
}

void MapPersister::Save(const MapFileSet& edition, const RootMetadata& label) const {
  ShowOutcome(SaveEdition(state_dir_, edition, label), registry_);
  malloc_trim(0);
}

}  // namespace mapperd
