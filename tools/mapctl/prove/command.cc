// mapctl prove: finds a running process or job, watches it on each of its hosts, and says what it
// has sent over which network.
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/random.h"
#include "common/base/words.h"
#include "fmt/format.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/prove/evidence.h"
#include "tools/mapctl/prove/job_monitor.h"
#include "tools/mapctl/prove/show.h"
#include "tools/mapctl/prove/target.h"

namespace mapperd::prove {
namespace {

namespace fs = std::filesystem;
using enum Target::Kind;
using mapclient::Words;
using mapctl::ProveOptions;
using mapctl::UsageError;

constexpr std::size_t kMaxParallelHosts = 64;

// Set for every command that is run from here. If mapctl runs inside the job, these commands then
// do not count as part of it.
constexpr char kHelperMark[] = "MAPCTL_ERRAND";

// Our environment, without the variables that would give a scheduler's command the options of a job
// that mapctl is running in.
Environment CleanEnvironment() {
  Environment environment = OwnEnvironment();
  environment.insert_or_assign(kHelperMark, std::string("1"));
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    if (name.starts_with("SLURM_CONF") || name == "SLURM_JWT") return false;
    return name.starts_with("SLURM") || name.starts_with("SRUN_") || name.starts_with("SQUEUE_");
  });
  return environment;
}

// A job step gets srun's environment, and may run as the job's owner. So root's variables are left
// out.
Environment StepEnvironment() {
  auto environment = CleanEnvironment();
  if (getuid() != 0) return environment;
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return !name.starts_with("SLURM_CONF") && name != "PATH" && name != "LD_LIBRARY_PATH" &&
           name != "MAPPERD_RUN_DIR" && name != kHelperMark;
  });
  return environment;
}

Words Joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// ssh and its like pass their arguments through a shell on the remote host.
Words Quoted(Words words) {
  for (std::string& word : words) word = mapclient::ShellWord(word);
  return words;
}

absl::StatusOr<Job> FindSlurmJob(const Target& target, std::chrono::milliseconds timeout) {
  const std::string id = ToString(target).substr(ToString(target).find(':') + 1);
  const CapturedOutput listed =
      RunAndCapture({{"squeue", "--noheader", "--states=RUNNING", "--jobs=" + id,
                      fmt::format("--format={}", kSqueueFormat)},
                     CleanEnvironment()},
                    timeout);
  if (!listed.failure.empty() && !absl::StrContains(listed.failure, "Invalid job id")) {
    return absl::UnavailableError(listed.failure);
  }
  ASSIGN_OR_RETURN(Job job, ParseSqueue(listed.output, target));
  const CapturedOutput named = RunAndCapture(
      {{"scontrol", "show", "hostnames", *job.hosts.begin()}, CleanEnvironment()}, timeout);
  if (!named.failure.empty()) return absl::UnavailableError(named.failure);
  job.hosts = absl::StrSplit(named.output, '\n', absl::SkipEmpty());
  return job;
}

// Returns the processes that have the job's variables, except this one, its ancestors and our
// helpers.
std::set<Pid> ProcessesOf(const Target& job, uid_t owner) {
  std::set<Pid> candidates = AllProcesses();
  for (Pid pid{getpid()}; candidates.erase(pid) > 0;) {
    pid = FactsOf(pid).value_or(ProcessFacts{}).parent;
  }
  const auto marks = MarksOf(job);
  std::erase_if(candidates, [&](Pid pid) {
    const auto facts = FactsOf(pid);
    if (!facts || facts->user != owner) return true;
    const auto environment = EnvironmentOf(pid);
    return environment.contains(kHelperMark) || !std::ranges::includes(environment, marks);
  });
  return candidates;
}

class EvidenceCollector {
 public:
  EvidenceCollector(const Job& job, const ProveOptions& options) : job_(job), options_(options) {}

  std::vector<Evidence> Collect() const {
    std::map<std::string, Evidence> heard;
    if (job_.target.kind == kSlurm && remote_shell_.empty() && job_.hosts.size() > 1) {
      // One step for all hosts costs slurmctld least. A single dead host can fail it, so the hosts
      // that did not report are then tried one by one.
      for (Evidence& one : Ask(Srun(job_.hosts)).first) heard[one.host] = one;
    }
    std::vector<Evidence> all;
    std::vector<std::size_t> missing;
    for (const std::string& host : job_.hosts) {
      if (!heard.contains(host)) missing.push_back(all.size());
      all.push_back(heard.contains(host) ? heard[host] : Evidence{.host = host});
    }
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> workers(std::min(missing.size(), kMaxParallelHosts));
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        for (std::size_t i = 0; (i = next++) < missing.size();) CollectFromHost(all[missing[i]]);
      });
    }
    workers.clear();
    return all;
  }

 private:
  Words MonitorCommand() const {
    return {fs::read_symlink("/proc/self/exe"),
            "prove-host",
            token_,
            ToString(job_.target),
            job_.owner,
            std::to_string(options_.watch.count())};
  }

  Invocation Srun(const std::set<std::string>& hosts) const {
    return {
        Joined({"srun", fmt::format("--jobid={}", job_.target.id), "--overlap",
                "--job-name=mapctl-prove", fmt::format("--nodelist={}", fmt::join(hosts, ",")),
                fmt::format("--nodes={}", hosts.size()), fmt::format("--ntasks={}", hosts.size()),
                "--ntasks-per-node=1", "--cpus-per-task=1", "--gres=none", "--mpi=none",
                "--cpu-bind=none", "--kill-on-bad-exit=0", "--chdir=/"},
               MonitorCommand()),
        StepEnvironment()};
  }

  std::vector<Invocation> CommandsFor(const std::string& host) const {
    const auto by = [&](const Words& shell) {
      return Invocation{Joined(Joined(shell, {host}), Quoted(MonitorCommand())),
                        CleanEnvironment()};
    };
    if (!remote_shell_.empty()) return {by(remote_shell_)};
    if (job_.target.kind == kSlurm) return {Srun({host})};
    if (absl::EqualsIgnoreCase(host, HostName())) return {{MonitorCommand(), CleanEnvironment()}};
    Invocation qrsh = by({"qrsh", "-inherit", "-nostdin"});
    for (const auto& [name, value] : MarksOf(job_.target)) qrsh.environment[name] = value;
    // Grid Engine refuses a task on a host where the job's own have taken all its slots.
    return {qrsh, by({"ssh", "-o", "BatchMode=yes"})};
  }

  // Runs `command`. Returns its reports, and a message that explains it if there are none.
  std::pair<std::vector<Evidence>, std::string> Ask(const Invocation& command) const {
    CapturedOutput outcome = RunAndCapture(command, options_.watch + options_.timeout);
    FrameExtractor extractor(token_);
    std::ignore = extractor.Feed(outcome.output);  // Drops any login greeting.
    std::vector<Evidence> heard;
    for (const std::string& report : extractor.reports()) {
      if (absl::StatusOr<Evidence> evidence = Decode(report); evidence.ok()) {
        heard.push_back(*std::move(evidence));
      } else {
        outcome.failure = std::string(evidence.status().message());
      }
    }
    return {heard,
            outcome.failure.empty() ? command.argv[0] + ": no report came" : outcome.failure};
  }

  void CollectFromHost(Evidence& evidence) const {
    for (const Invocation& command : CommandsFor(evidence.host)) {
      auto [heard, failure] = Ask(command);
      if (!heard.empty()) {
        heard.front().host = evidence.host;
        evidence = std::move(heard.front());
        return;
      }
      evidence.gaps.insert(failure);
    }
  }

  const Job& job_;
  const ProveOptions& options_;  // Each command may take `timeout` in addition to `watch`.
  // If set, no other way to a host is tried.
  const Words remote_shell_ = absl::StrSplit(options_.remote_shell, ' ', absl::SkipEmpty());
  const std::string token_ = RandomHex(32);
};

// Whether this host is set up to ask that scheduler.
bool HasScheduler(Target::Kind kind) {
  if (kind == kGridEngine) return std::getenv("SGE_ROOT") != nullptr;
  std::error_code unknown;
  return std::getenv("SLURM_CONF") != nullptr || std::getenv("SLURM_CONF_SERVER") != nullptr ||
         fs::exists("/etc/slurm/slurm.conf", unknown) || fs::exists("/run/slurm/conf", unknown);
}

// Runs a JobMonitor on each of the job's hosts, with the caller's own rights, and returns each
// host's evidence. A host that cannot be reached has a gap that says why.
std::vector<Evidence> CollectEvidence(const Job& job, const ProveOptions& options) {
  const passwd* owner = getpwnam(job.owner.c_str());
  if (geteuid() != 0 && (owner == nullptr || owner->pw_uid != geteuid())) {
    return {{.host = ToString(job.target), .gaps = {"it belongs to " + job.owner}}};
  }
  return EvidenceCollector(job, options).Collect();
}

// Looks up one target. A job has its host list expanded, and a process is returned as a job with no
// hosts. Errors are as for ParseSqueue, or Unavailable. `is_guess` means that the user typed a bare
// number. Then other users' processes, and schedulers that this host lacks, are NotFound.
absl::StatusOr<Job> FindTarget(const Target& target, bool is_guess, const ProveOptions& options) {
  if (target.kind == Target::Kind::kProcess) {
    const auto facts = FactsOf(Pid{target.id});
    if (facts && (!is_guess || geteuid() == 0 || facts->user == geteuid())) return Job{target};
    return absl::NotFoundError(fmt::format("{} is not a running process", ToString(target)));
  }
  if (is_guess && !HasScheduler(target.kind)) return absl::NotFoundError("no scheduler");
  if (target.kind == kSlurm) return FindSlurmJob(target, options.timeout);
  const CapturedOutput listed = RunAndCapture(
      {{"qstat", "-g", "t", "-s", "r", "-u", "*", "-xml"}, CleanEnvironment()}, options.timeout);
  if (!listed.failure.empty()) return absl::UnavailableError(listed.failure);
  return ParseQstat(listed.output, target);
}

absl::StatusOr<Job> ChooseTarget(const std::string& word, const ProveOptions& options) {
  const std::vector<Target> meanings = Meanings(word);
  if (meanings.empty()) {
    return UsageError(fmt::format(
        "'{}' is not a process or a job; write a number, pid:N, slurm:N[_TASK] or sge:N[.TASK]",
        word));
  }
  const bool is_guess = meanings.size() > 1;
  std::vector<Job> found;
  std::vector<std::string> names;
  for (const Target& target : meanings) {
    absl::StatusOr<Job> job = FindTarget(target, is_guess, options);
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
  const auto gap = [](const char* why) { return Evidence{.host = HostName(), .gaps = {why}}; };
  if (!OpenFilesOf(pid)) return gap("the process is not yours to inspect");
  if (IsInOtherNamespace(pid, "net")) {
    return gap("the process is in another network namespace; run mapctl there");
  }
  return WatchRunning({pid}, time);
}

}  // namespace

}  // namespace mapperd::prove

namespace mapperd::mapctl {

using namespace prove;

Result RunProve(const ProveOptions& options) {
  const std::string& word = options.words.front();
  const absl::StatusOr<Job> job = ChooseTarget(word, options);
  if (IsUsageError(job.status())) return job.status();
  std::vector<prove::Evidence> evidence;
  if (!job.ok()) {
    evidence = {{.host = word, .gaps = {std::string(job.status().message())}}};
  } else if (job->target.kind == Target::Kind::kProcess) {
    evidence = {WatchProcess(Pid{job->target.id}, options.watch)};
  } else {
    evidence = CollectEvidence(*job, options);
  }
  const Proof proof = BuildProof(evidence);
  PrintRaw(ToText(proof, options.json));
  return ExitCodeOf(proof);
}

// The arguments are those of EvidenceCollector::MonitorCommand().
Result RunProveHost(const std::vector<std::string>& words) {
  std::int64_t watch = 0;
  if (words.size() != 4 || Meanings(words[1]).size() != 1 || !absl::SimpleAtoi(words[3], &watch)) {
    return UsageError("prove-host is for `mapctl prove` to run");
  }
  const passwd* owner = getpwnam(words[2].c_str());
  const std::set<Pid> processes =
      owner == nullptr ? std::set<Pid>() : ProcessesOf(Meanings(words[1]).front(), owner->pw_uid);
  auto evidence = processes.empty() ? prove::Evidence{.gaps = {"the job has no process here"}}
                                    : WatchRunning(processes, std::chrono::milliseconds(watch));
  const char* node = std::getenv("SLURMD_NODENAME");
  evidence.host = node != nullptr ? node : HostName();
  for (const std::string& frame : Frames(words[0], RandomHex(32), Encode(evidence)))
    PrintRaw(frame);
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
