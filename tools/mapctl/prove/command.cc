// mapctl prove: what a running process or job has sent, and over which network.
#include <unistd.h>

#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/prove/job_monitor.h"
#include "tools/mapctl/prove/schedulers.h"
#include "tools/mapctl/prove/show.h"

namespace mapperd::mapctl {
namespace {

using prove::Evidence;
using prove::Job;
using prove::Pid;
using prove::Target;

// Looks up one target. A process is returned as a job with no hosts. `is_guess` means that the user
// typed a bare number. Then other users' processes, and schedulers that this host lacks, are
// NotFound.
absl::StatusOr<Job> Find(const Target& target, bool is_guess, const ProveOptions& options) {
  if (target.kind == Target::Kind::kProcess) {
    const auto facts = prove::FactsOf(Pid{target.id});
    if (facts && (!is_guess || geteuid() == 0 || facts->user == geteuid())) return Job{target};
    return absl::NotFoundError(fmt::format("{} is not a running process", ToString(target)));
  }
  if (is_guess && !prove::HasScheduler(target.kind)) return absl::NotFoundError("no scheduler");
  return prove::FindJob(target, options.timeout);
}

absl::StatusOr<Job> Choose(const std::string& word, const ProveOptions& options) {
  const std::vector<Target> meanings = prove::Meanings(word);
  if (meanings.empty()) {
    return UsageError(fmt::format(
        "'{}' is not a process or a job; write a number, pid:N, slurm:N[_TASK] or sge:N[.TASK]",
        word));
  }
  const bool is_guess = meanings.size() > 1;
  std::vector<Job> found;
  std::vector<std::string> names;
  for (const Target& target : meanings) {
    absl::StatusOr<Job> job = Find(target, is_guess, options);
    if (is_guess && absl::IsNotFound(job.status())) continue;
    if (absl::IsUnavailable(job.status())) return job;
    if (!job.ok()) return UsageError(std::string(job.status().message()));
    found.push_back(*std::move(job));
    names.push_back(ToString(target));
  }
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    return UsageError(fmt::format("{} is neither a process of yours nor a running job", word));
  }
  return UsageError(fmt::format("{} is ambiguous; write {}", word, fmt::join(names, " or ")));
}

Evidence WatchProcess(Pid pid, std::chrono::milliseconds time) {
  Evidence evidence{.host = prove::HostName()};
  if (!prove::OpenFilesOf(pid)) {
    evidence.gaps.insert("the process is not yours to inspect");
  } else if (prove::IsInOtherNamespace(pid, "net")) {
    evidence.gaps.insert("the process is in another network namespace; run mapctl there");
  } else {
    evidence = prove::WatchRunning({pid}, time);
  }
  return evidence;
}

}  // namespace

Result RunProve(const ProveOptions& options) {
  const std::string& word = options.words.front();
  const absl::StatusOr<Job> job = Choose(word, options);
  if (IsUsageError(job.status())) return job.status();
  std::vector<Evidence> evidence;
  if (!job.ok()) {
    evidence = {{.host = word, .gaps = {std::string(job.status().message())}}};
  } else if (job->target.kind == Target::Kind::kProcess) {
    evidence = {WatchProcess(Pid{job->target.id}, options.watch)};
  } else {
    evidence = prove::CollectEvidence(
        *job, {options.watch, options.timeout,
               absl::StrSplit(options.remote_shell, ' ', absl::SkipEmpty())});
  }
  const prove::Proof proof = prove::BuildProof(evidence);
  PrintRaw(ToText(proof, options.json));
  return ExitCodeOf(proof);
}

}  // namespace mapperd::mapctl
