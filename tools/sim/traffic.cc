#include "tools/sim/traffic.h"

#include <sstream>

#include "fmt/core.h"

namespace mapperd::test {
namespace {

constexpr char kTrafficPrompt[] = "traffic> ";

}  // namespace

// Rounds are numbered from 1.
struct Traffic::Progress {
  std::uint64_t begun = 0;
  std::uint64_t finished = 0;
  std::uint64_t clean = 0;  // The latest with no loss.
};

absl::StatusOr<std::unique_ptr<Traffic>> Traffic::Start(Simulator& simulator, Guid node,
                                                        std::span<const Lid> targets,
                                                        const TrafficOptions& options) {
  absl::StatusOr<Command> command =
      simulator.At(node,
                   {Built("test-bin/mapperd-traffic"), std::to_string(options.probes_per_second),
                    std::to_string(options.lifetime.count())},
                   Program::kInstrument);
  if (!command.ok()) return command.status();
  for (const Lid target : targets) command->argv.push_back(std::to_string(Raw(target)));
  absl::StatusOr<Process> process = Process::StartWithConsole(*command);
  if (!process.ok()) return process.status();
  if (const auto ready = process->Ask("", kTrafficPrompt); !ready.ok()) return ready.status();
  return std::unique_ptr<Traffic>(new Traffic(simulator, *std::move(process)));
}

Traffic::~Traffic() {
  process_.Stop(SIGKILL);
  simulator_.DetachDeadClients().IgnoreError();
}

absl::StatusOr<Traffic::Progress> Traffic::ReadProgress() {
  const absl::StatusOr<std::string> reply = process_.Ask("progress", kTrafficPrompt);
  if (!reply.ok()) return reply.status();
  Progress progress;
  std::istringstream(*reply) >> progress.begun >> progress.finished >> progress.clean;
  return progress;
}

absl::Status Traffic::WaitForRound(std::uint64_t Progress::* latest, int rounds,
                                   Duration deadline) {
  absl::StatusOr<Progress> progress = ReadProgress();
  if (!progress.ok()) return progress.status();
  const std::uint64_t wanted = progress->begun + rounds;
  const auto reached = [&] {
    progress = ReadProgress();
    return !progress.ok() || (*progress).*latest >= wanted;
  };
  if (WaitUntil(reached, deadline)) return progress.status();
  return absl::DeadlineExceededError(
      fmt::format("traffic is in round {}, and its latest with no loss was {}", progress->begun,
                  progress->clean));
}

absl::Status Traffic::WaitForRounds(int rounds, Duration deadline) {
  return WaitForRound(&Progress::finished, rounds, deadline);
}

absl::Status Traffic::WaitForCleanRound(Duration deadline) {
  return WaitForRound(&Progress::clean, 1, deadline);
}

absl::StatusOr<std::vector<TrafficCount>> Traffic::Take() {
  const absl::StatusOr<std::string> reply = process_.Ask("take", kTrafficPrompt);
  if (!reply.ok()) return reply.status();
  std::vector<TrafficCount> counts;
  std::istringstream lines(*reply);
  std::uint16_t lid = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (TrafficCount count; lines >> lid >> count.sent >> count.lost >> first >> last; count = {}) {
    count.target = Lid{lid};
    if (count.lost > 0) {
      count.first_loss.emplace(std::chrono::nanoseconds(first));
      count.last_loss.emplace(std::chrono::nanoseconds(last));
    }
    counts.push_back(count);
  }
  return counts;
}

std::uint64_t TotalLost(std::span<const TrafficCount> counts) {
  std::uint64_t lost = 0;
  for (const TrafficCount& count : counts) lost += count.lost;
  return lost;
}

}  // namespace mapperd::test
