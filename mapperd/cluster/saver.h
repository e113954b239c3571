// Keeps a copy of the active edition in state_dir, for after a reboot. It costs jobs nothing if
// that fails: the node then waits for the cluster after a reboot.
#pragma once

#include <filesystem>
#include <optional>

#include "mapperd/edition/shelf.h"
#include "mapperd/host/board.h"
#include "mapperd/host/clock.h"
#include "mapperd/host/worker.h"

namespace mapperd {

// For the node's thread, which it does not keep waiting for the disk until Finish().
class Saver {
 public:
  Saver(std::filesystem::path state_dir, const Shelf& shelf, Board& board);

  // Tells the admin why there is no copy, or clears that note.
  static void ShowOutcome(const absl::Status& outcome, Board& board);

  void NoteActivation(bool is_new_edition);
  void Tick(Clock::time_point now);  // Starts a save, if one is due.
  void Finish();                     // Saves what is left. Call nothing else afterwards.

 private:
  void Save(const Edition& edition, const Label& label) const;

  const std::filesystem::path state_dir_;
  const Shelf& shelf_;
  Board& board_;
  bool is_unsaved_ = false;
  std::optional<Clock::time_point> saved_at_;
  std::optional<Worker> worker_{1};
};

}  // namespace mapperd
