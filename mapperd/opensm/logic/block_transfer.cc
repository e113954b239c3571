#include "mapperd/opensm/logic/block_transfer.h"

#include "mapperd/opensm/logic/blocks.h"

namespace mapperd::opensm {
namespace {

constexpr std::size_t kOpenSmWindow = 4;  // The default of max_wire_smps.
// Enough to keep OpenSM's window full between two polls.
constexpr std::size_t kMaxInFlight = 16;
// The most switches that may fail, and so the most that may owe their first answer.
constexpr std::size_t kMaxFailures = 8;
// A slower switch gets one block at a time, or its blocks would time out behind each other.
constexpr std::chrono::milliseconds kQuickAnswer{10};

}  // namespace

BlockTransfer::BlockTransfer(Subnet& subnet, Direction direction, std::vector<Job> jobs)
    : subnet_(subnet),
      direction_(direction),
      jobs_(std::move(jobs)),
      progress_(jobs_.size()),
      unfinished_(jobs_.size()) {
  for (std::size_t job = 0; job < jobs_.size(); ++job) turns_.push_back(job);
}

bool BlockTransfer::Advance() {
  CollectAnswers();
  SendBlocks();
  return in_flight_.empty();
}

void BlockTransfer::CollectAnswers() {
  if (in_flight_.empty()) return;
  const bool may_be_answered = subnet_.HasBlocksInFlight();
  const Clock::time_point now = subnet_.Now();
  std::erase_if(in_flight_, [&](const Smp& smp) {
    Job& job = jobs_[smp.job];
    const std::optional<Switch> target = subnet_.FindSwitch(job.node);
    const bool is_known = target && smp.block < BlocksOf(*target);
    // The answer to a write may also hold other entries than the switch was given.
    if (is_known && (direction_ == Direction::kRead ? !IsUnanswered(*target, smp.block)
                                                    : !Differs(*target, smp.block))) {
      job.has_answered = true;
      progress_[smp.job].is_quick = now - smp.sent_at <= kQuickAnswer;
    } else if (!is_known || !may_be_answered) {
      End(smp.job, Outcome::kFailed);
    } else if (job.timeout && !job.has_answered && now - smp.sent_at >= *job.timeout) {
      End(smp.job, Outcome::kOverdue);
    } else {
      return false;
    }
    --progress_[smp.job].in_flight;
    Schedule(smp.job);
    return true;
  });
}

void BlockTransfer::SendBlocks() {
  const auto is_first = [&](const Smp& smp) { return !jobs_[smp.job].has_answered; };
  while (!is_stopped_ && !turns_.empty() && in_flight_.size() < kMaxInFlight) {
    const std::size_t job = turns_.front();
    if (!jobs_[job].has_answered &&
        std::cmp_greater_equal(std::ranges::count_if(in_flight_, is_first), kMaxFailures)) {
      return;
    }
    turns_.pop_front();
    progress_[job].has_turn = false;
    if (jobs_[job].outcome == Outcome::kUnfinished) SendNextBlock(job);
    Schedule(job);
  }
}

void BlockTransfer::SendNextBlock(std::size_t job) {
  const Job& work = jobs_[job];
  Progress& progress = progress_[job];
  const std::optional<Switch> target = subnet_.FindSwitch(work.node);
  while (progress.next < work.blocks.size()) {
    const int block = work.blocks[progress.next++];
    // OpenSM may have dropped the switch meanwhile.
    if (!target || block >= BlocksOf(*target)) return End(job, Outcome::kFailed);
    if (direction_ == Direction::kWrite && !Differs(*target, block)) continue;
    MarkUnanswered(*target, block);
    const DirectedRoute* route = work.route ? &*work.route : nullptr;
    direction_ == Direction::kRead ? subnet_.ReadBlock(work.node, block, route)
                                   : subnet_.WriteBlock(work.node, block, route);
    in_flight_.push_back({job, block, subnet_.Now()});
    ++progress.in_flight;
    ++sent_;
    return;
  }
}

// Ends the job if it is done, or gives it another turn if it has less than its share in flight.
void BlockTransfer::Schedule(std::size_t job) {
  Progress& progress = progress_[job];
  if (jobs_[job].outcome != Outcome::kUnfinished) return;
  if (progress.next == jobs_[job].blocks.size()) {
    if (progress.in_flight == 0) End(job, Outcome::kDone);
    return;
  }
  const std::size_t share = progress.is_quick ? (kOpenSmWindow + unfinished_ - 1) / unfinished_ : 1;
  if (progress.in_flight < share && !std::exchange(progress.has_turn, true)) turns_.push_back(job);
}

void BlockTransfer::End(std::size_t job, Outcome outcome) {
  if (jobs_[job].outcome != Outcome::kUnfinished) return;
  jobs_[job].outcome = outcome;
  --unfinished_;
  if (outcome != Outcome::kDone && ++failures_ >= kMaxFailures) Stop();
}

}  // namespace mapperd::opensm
