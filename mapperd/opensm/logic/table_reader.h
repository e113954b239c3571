// Reads switches' LFTs into Switch::answered, by OpenSM's own directed routes. A reading that meets
// a fault ends early. It goes on where it stopped once another sweep has found new routes.
#pragma once

#include <map>

#include "mapperd/opensm/logic/block_transfer.h"

namespace mapperd::opensm {

class TableReader {
 public:
  explicit TableReader(Subnet& subnet) : subnet_(subnet) {}

  // Starts an attempt to read these switches, after a sweep's discovery. Blocks that earlier
  // attempts have read are not read again.
  void Start(std::span<const Switch> targets);
  // Returns true once the attempt has ended.
  bool Advance();
  // Advance() without the steps that follow the end of a transfer.
  void OnBlockAnswered();
  // Forgets what has been read.
  void Reset();

  // After an attempt: whether each switch has been read, or has failed too often to wait for it.
  bool IsComplete() const;
  std::vector<Guid> targets() const;  // Ascending.
  std::vector<Guid> unread() const;   // Those whose missing blocks are marked as unanswered.

 private:
  struct Reading {
    int top = 0;
    int failures = 0;  // Attempts in which the switch answered nothing, since its last answer.
    bool is_done = false;
  };

  void StartTransfer(std::span<const Guid> nodes);

  Subnet& subnet_;
  std::map<Guid, Reading> readings_;
  std::optional<BlockTransfer> transfer_;
  Clock::time_point retries_end_ = kNever;
  int yields_ = 0;
};

}  // namespace mapperd::opensm
