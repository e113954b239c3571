// Writes one wave at a time to the switches.
#pragma once

#include "mapperd/opensm/logic/block_transfer.h"
#include "mapperd/opensm/logic/tables.h"

namespace mapperd::opensm {

struct WriteResult {
  std::uint64_t blocks = 0;
  std::set<Guid> failed;     // Switches with a block that was not confirmed.
  bool in_sync = true;       // OpenSM knows every switch that has a path, and none failed.
  bool needs_sweep = false;  // A switch waits for a sweep to find or read it.
  std::vector<Guid> drifted;
  std::uint64_t drifted_blocks = 0;
};

class WaveWriter {
 public:
  WaveWriter(Subnet& subnet, Tables& tables) : subnet_(subnet), tables_(tables) {}

  // Reads the suspect blocks back, and then writes the blocks in which `routes` differs. In the end
  // the tables hold `routes`, except that a block which was not confirmed has its old entries.
  // `paths` must last until then.
  void Start(Routes routes, const SwitchPaths& paths);
  // Writes the wanted blocks that differ, by OpenSM's own directed routes.
  void StartWithoutWave();
  // Returns the result once everything has been answered or has failed.
  std::optional<WriteResult> Advance();
  void OnBlockAnswered(Guid node);
  // Sends nothing more. The tables are then of no further use.
  void Abandon() { transfer_.reset(); }

  bool is_writing() const { return transfer_.has_value(); }

 private:
  // A switch that has not answered since its last write failed.
  struct Silence {
    DirectedRoute route;
    Clock::time_point in_flight_until;  // An SMP that nobody waits for may last until then.
  };

  void NoteDrift();
  void StartWriting();
  void FinishWriting();

  Subnet& subnet_;
  Tables& tables_;
  std::map<Guid, Silence> silent_;

  // The following describe the wave that is under way.
  const SwitchPaths* paths_ = nullptr;
  std::optional<Routes> coming_;  // Set while the suspect blocks are being read.
  Routes before_;
  std::optional<BlockTransfer> transfer_;
  WriteResult result_;
};

}  // namespace mapperd::opensm
