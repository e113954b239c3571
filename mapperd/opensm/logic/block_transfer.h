// Reads or writes LFT blocks of many switches, a few at a time.
//
// OpenSM sends its SMPs in order, keeps four on the wire, and cannot cancel one. Each SMP to a dead
// switch therefore takes a quarter of that window for most of a second. So the switches take turns,
// a switch gets one block until it has answered, and a switch is given up at its first failure.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

class BlockTransfer {
 public:
  // A read fills Switch::answered. A write is done once `answered` equals `wanted`, so a block that
  // does not differ when its turn comes is not sent.
  enum class Direction { kRead, kWrite };

  enum class Outcome {
    kUnfinished,  // Still under way, or not reached before the transfer stopped.
    kDone,
    kFailed,
    kOverdue,  // Its timeout ran out, and its SMP is still in flight.
  };

  // The blocks of one switch.
  struct Job {
    Guid node{};
    std::vector<int> blocks;
    std::optional<DirectedRoute> route;  // By default OpenSM's own.
    // How long to wait for the switch's first answer. By default, until OpenSM gives up.
    std::optional<Clock::duration> timeout;

    Outcome outcome = Outcome::kUnfinished;
    bool has_answered = false;
  };

  // Sends nothing yet. The switches have their first turns in the order of `jobs`.
  BlockTransfer(Subnet& subnet, Direction direction, std::vector<Job> jobs);

  // Takes note of answers and timeouts, and sends more blocks. Returns true once it has ended.
  bool Advance();
  // Sends no more blocks. A transfer stops by itself once several switches have failed, because
  // their directed routes then probably share a fault.
  void Stop() { is_stopped_ = true; }

  bool is_stopped() const { return is_stopped_; }
  const std::vector<Job>& jobs() const { return jobs_; }
  std::uint64_t sent() const { return sent_; }

 private:
  struct Progress {
    std::size_t next = 0;  // The index of the first block that has not had its turn.
    std::size_t in_flight = 0;
    bool is_quick = false;  // Going by its last answer.
    bool has_turn = true;   // It is in turns_.
  };
  struct Smp {
    std::size_t job = 0;
    int block = 0;
    Clock::time_point sent_at;
  };

  void CollectAnswers();
  void SendBlocks();
  void SendNextBlock(std::size_t job);
  void Schedule(std::size_t job);
  void End(std::size_t job, Outcome outcome);

  Subnet& subnet_;
  const Direction direction_;
  std::vector<Job> jobs_;
  std::vector<Progress> progress_;  // For each job.
  std::deque<std::size_t> turns_;
  std::vector<Smp> in_flight_;
  std::size_t unfinished_ = 0;
  std::size_t failures_ = 0;
  std::uint64_t sent_ = 0;
  bool is_stopped_ = false;
};

}  // namespace mapperd::opensm
