#include "mapperd/opensm/logic/wave_writer.h"

#include "mapperd/opensm/logic/blocks.h"

namespace mapperd::opensm {
namespace {

// A switch that has once let OpenSM's whole timeout pass is waited for only this long, or it would
// hold up every later wave. Its SMP keeps the whole timeout, and an answer ends its silence.
constexpr std::chrono::milliseconds kSilentSwitchTimeout{100};

}  // namespace

void WaveWriter::Start(Routes routes, const SwitchPaths& paths) {
  paths_ = &paths;
  coming_ = std::move(routes);
  result_ = {};
  std::set<Guid> suspects;  // Gives the jobs an order, which `paths` lacks.
  for (const auto& [node, path] : paths) {
    if (!path.suspect_blocks.empty()) suspects.insert(node);
  }
  std::vector<BlockTransfer::Job> jobs;
  for (const Guid node : suspects) {
    const SwitchPath& path = paths.at(node);
    const Switch target = subnet_.FindSwitch(node).value_or(Switch{});
    BlockTransfer::Job job{.node = node, .route = path.route};
    for (const int block : path.suspect_blocks) {
      if (block < BlocksOf(target) && !Differs(target, block)) job.blocks.push_back(block);
    }
    jobs.push_back(std::move(job));
  }
  transfer_.emplace(subnet_, BlockTransfer::Direction::kRead, std::move(jobs));
}

void WaveWriter::StartWithoutWave() {
  paths_ = nullptr;
  coming_.reset();
  result_ = {};
  StartWriting();
}

std::optional<WriteResult> WaveWriter::Advance() {
  if (coming_) {
    if (!transfer_->Advance()) return std::nullopt;
    NoteDrift();
    Tables::Change change = tables_.Set(*std::exchange(coming_, std::nullopt), *paths_);
    before_ = std::move(change.before);
    result_.in_sync = change.knows_all_switches;
    result_.needs_sweep = change.needs_sweep;
    result_.failed = std::move(change.excluded);
    StartWriting();
  }
  if (!transfer_->Advance()) return std::nullopt;
  FinishWriting();
  return std::move(result_);
}

void WaveWriter::OnBlockAnswered(Guid node) {
  silent_.erase(node);
  tables_.OnBlockAnswered(node);
  if (transfer_) transfer_->Advance();
}

// A block that has drifted now differs from the wanted block, so it is written like any other.
void WaveWriter::NoteDrift() {
  for (const BlockTransfer::Job& job : transfer_->jobs()) {
    const Switch target = subnet_.FindSwitch(job.node).value_or(Switch{});
    const auto drifted = std::ranges::count_if(job.blocks, [&](int block) {
      return block < BlocksOf(target) && !IsUnanswered(target, block) && Differs(target, block);
    });
    result_.drifted_blocks += drifted;
    if (drifted > 0) result_.drifted.push_back(job.node);
  }
}

void WaveWriter::StartWriting() {
  std::vector<BlockTransfer::Job> jobs;
  std::vector<BlockTransfer::Job> silent_jobs;  // These go last.
  for (auto& [node, blocks] : tables_.Differing(paths_)) {
    BlockTransfer::Job job{.node = node, .blocks = std::move(blocks)};
    if (paths_) job.route = paths_->at(node).route;
    if (const auto silence = silent_.find(node); silence != silent_.end()) {
      // By any route: an SMP that is still being repeated could land after a later one.
      if (subnet_.Now() < silence->second.in_flight_until) {
        result_.failed.insert(node);
        continue;
      }
      if (job.route == silence->second.route) job.timeout = kSilentSwitchTimeout;
    }
    (job.timeout ? silent_jobs : jobs).push_back(std::move(job));
  }
  std::ranges::move(silent_jobs, std::back_inserter(jobs));
  transfer_.emplace(subnet_, BlockTransfer::Direction::kWrite, std::move(jobs));
}

void WaveWriter::FinishWriting() {
  using enum BlockTransfer::Outcome;
  for (const BlockTransfer::Job& job : transfer_->jobs()) {
    if (job.has_answered) silent_.erase(job.node);
    if (job.outcome != kFailed && job.outcome != kOverdue) continue;
    result_.failed.insert(job.node);
    if (!job.route) continue;
    silent_[job.node] = {*job.route, subnet_.Now()};
    if (job.outcome == kOverdue) silent_[job.node].in_flight_until += subnet_.SmpLifetime();
  }
  result_.blocks = transfer_->sent();
  transfer_.reset();
  if (paths_) tables_.EndWave(*paths_, before_, !result_.failed.empty());
  before_ = {};
  result_.in_sync &=
      result_.failed.empty() && !tables_.has_blanked_lids() && !tables_.has_low_tops();
}

}  // namespace mapperd::opensm
