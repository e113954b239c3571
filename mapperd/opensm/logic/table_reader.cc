#include "mapperd/opensm/logic/table_reader.h"

#include "mapperd/opensm/logic/blocks.h"

namespace mapperd::opensm {
namespace {

// One switch that never answers must not keep the whole subnet down.
constexpr int kMaxFailedAttempts = 3;
// A trap may mean that a directed route has died, so an attempt yields to the sweep that is due.
// Later attempts do not, or a stream of traps would keep the subnet without routes.
constexpr int kMaxYields = 2;
// A lossy or busy switch is asked again at once, as long as it makes progress and this time lasts.
constexpr std::chrono::seconds kRetryTime{5};

}  // namespace

void TableReader::Start(std::span<const Switch> targets) {
  const std::map<Guid, Reading> earlier = std::exchange(readings_, {});
  for (const Switch& target : targets) {
    const auto known = earlier.find(target.node);
    if (known != earlier.end() && known->second.top == target.top && !target.wanted.empty()) {
      readings_.insert(*known);
      continue;
    }
    readings_[target.node] = {.top = target.top,
                              .failures = known == earlier.end() ? 0 : known->second.failures};
    subnet_.AllocateTables(target.node);
    const Switch allocated = *subnet_.FindSwitch(target.node);
    std::ranges::fill(allocated.answered, kNoRoute);
    for (int block = 0; block < BlocksInUse(allocated); ++block) MarkUnanswered(allocated, block);
  }
  std::vector<Guid> nodes = unread();
  // The switches that have failed come last, so that they cannot keep the others from being read.
  std::ranges::stable_sort(nodes, {}, [&](Guid node) { return readings_[node].failures; });
  retries_end_ = kNever;
  StartTransfer(nodes);
}

void TableReader::StartTransfer(std::span<const Guid> nodes) {
  std::vector<BlockTransfer::Job> jobs;
  for (const Guid node : nodes) {
    BlockTransfer::Job& job = jobs.emplace_back(BlockTransfer::Job{.node = node});
    const Switch target = subnet_.FindSwitch(node).value_or(Switch{});
    for (int block = 0; block < BlocksInUse(target); ++block) {
      if (IsUnanswered(target, block)) job.blocks.push_back(block);
    }
  }
  transfer_.emplace(subnet_, BlockTransfer::Direction::kRead, std::move(jobs));
}

void TableReader::OnBlockAnswered() {
  if (transfer_) transfer_->Advance();
}

bool TableReader::Advance() {
  while (transfer_) {
    if (!transfer_->is_stopped() && yields_ < kMaxYields && subnet_.IsSweepDue()) {
      ++yields_;
      transfer_->Stop();
    }
    if (!transfer_->Advance()) return false;
    std::vector<Guid> again;
    for (const BlockTransfer::Job& job : transfer_->jobs()) {
      Reading& reading = readings_[job.node];
      reading.is_done = job.outcome == BlockTransfer::Outcome::kDone;
      if (job.has_answered) reading.failures = 0;
      if (job.outcome != BlockTransfer::Outcome::kFailed) continue;
      if (job.has_answered) {
        again.push_back(job.node);
      } else {
        ++reading.failures;
      }
    }
    retries_end_ = std::min(retries_end_, subnet_.Now() + kRetryTime);
    if (again.empty() || transfer_->is_stopped() || subnet_.Now() >= retries_end_) {
      transfer_.reset();
    } else {
      StartTransfer(again);
    }
  }
  return true;
}

void TableReader::Reset() {
  readings_.clear();
  transfer_.reset();
  yields_ = 0;
}

bool TableReader::IsComplete() const {
  return std::ranges::all_of(readings_, [](const auto& entry) {
    return entry.second.is_done || entry.second.failures >= kMaxFailedAttempts;
  });
}

std::vector<Guid> TableReader::targets() const {
  std::vector<Guid> nodes;
  nodes.reserve(readings_.size());
  for (const auto& [node, reading] : readings_) nodes.push_back(node);
  return nodes;
}

std::vector<Guid> TableReader::unread() const {
  std::vector<Guid> nodes;
  for (const auto& [node, reading] : readings_) {
    if (!reading.is_done) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace mapperd::opensm
