// Obtains nodes from a scheduler. A background thread submits the companion's job and waits for it,
// while the parent goes on computing.
#include "libmapclient/mpi/grow/scheduler.h"

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <future>

#include "libmapclient/mpi/grow/node_source.h"
#include "libmapclient/mpi/grow/placement.h"
#include "libmapclient/mpi/grow/rendezvous.h"
#include "libmapclient/mpi/grow/shell.h"
#include "libmapclient/src/signals_blocked.h"

namespace mapclient::grow {
namespace {

// Prefixes of variable names. A kept prefix overrides a dropped prefix.
constexpr std::string_view kKeptPrefixes[] = {"SLURM_CONF", "SLURM_JOB_ID", "SLURM_JWT",
                                              "SLURM_MPI_TYPE"};
constexpr std::string_view kDroppedPrefixes[] = {
    // The parent's allocation.
    "SLURM_", "SLURMD_", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
    // The parent's launch.
    "PMI_", "PMIX_", "HYDI_", "HYDRA_HOST_FILE", "MPI_LOCAL", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    "OMPI_COMM_WORLD_",
    // Options of Slurm's commands.
    "SBATCH_ARRAY_INX", "SBATCH_CLUSTERS", "SBATCH_WAIT", "SCANCEL_", "SINFO_", "SQUEUE_"};

// Prefers the mpiexec that is installed with the MPI library in use. Another MPI's mpiexec may come
// first in PATH, and would start each rank in an MPI_COMM_WORLD of its own.
Words Launcher(const GrowRequest& request) {
  Words chosen = Split(ValueOf(request.environment, "MAPPERD_GROW_LAUNCHER"), " \t\r\n");
  if (!chosen.empty()) return chosen;
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&PMPI_Open_port), &library) != 0) {
    const auto own = std::filesystem::absolute(library.dli_fname).parent_path() / "../bin/mpiexec";
    if (access(own.c_str(), X_OK) == 0) return {own};
  }
  return {"mpiexec"};
}

// Any scheduler for which the site has set kSubmitVariable and kCancelVariable.
class SiteCommands : public Scheduler {
 public:
  SiteCommands(const GrowRequest& request, std::string name)
      : request_(request), name_(std::move(name)) {}

  Submission Prepare(WaitLimit /*limit*/) override {
    Words near = request_.near;
    std::ranges::transform(near, near.begin(), BareName);
    const Words variables = {
        "MAPPERD_GROW_NAME=" + name_, "MAPPERD_GROW_NODES=" + std::to_string(request_.nodes),
        "MAPPERD_GROW_RANKS_PER_NODE=" + std::to_string(request_.ranks_per_node),
        "MAPPERD_GROW_NEAR=" + Join(near)};
    Words submit = request_.scheduler_options;
    submit.insert(submit.begin(), ValueOf(request_.environment, kSubmitVariable));
    const std::string cancel = ValueOf(request_.environment, kCancelVariable);
    // Submit nothing unless the cancel command can be run.
    const std::string check = "{ [ -x \"$(command -v " + Quoted({cancel}) +
                              ")\" ] || ! printf %s " + Quoted({"cannot run " + cancel}) +
                              " >&2; }";
    return {check + " && export " + Quoted(variables) + " && " +
                SubmitLine(request_, name_, submit, cancel),
            R"([ -z "$job" ] || )" + Quoted({cancel}) + R"( "$job")"};
  }

 private:
  const GrowRequest& request_;
  const std::string name_;
};

using namespace std::chrono_literals;

// Returns the script of the cleanup shell. That shell submits the job, reports the job's id, and
// cancels the job when its input closes. The input closes at a cancel, at a timeout, and when this
// process dies. One process both submits and cancels, so no submitted job can be forgotten.
//
// The shell ignores the signals with which schedulers warn or end a job. After a release it cancels
// only after the grace period. That covers a companion whose rank 0 has exited while the rest of
// its job has not.
std::string CleanupScript(const Submission& submission) {
  return "submit() { " + submission.submit + "; }; cancel() { " + submission.cancel +
         "; }; grace=" + std::to_string(kGracePeriod.count()) + "; released=" + kReleased + R"sh(
trap '' HUP INT QUIT PIPE TERM USR1 USR2
job=$(exec 3>&- 4>&-; submit)
status=$?
job=${job##*'
'}
printf '%s\n' "$status $job" >&3
read -r word <&3
if [ "$word" = "$released" ]; then
  (exec 3>&- 4>&-; sleep "$grace"; cancel) &
else
  (exec 3>&- 4>&-; cancel)
fi
exit)sh";
}

struct Companion {
  std::string job;
  std::unique_ptr<Shell> cleanup_shell;
  Channel connection;
};

std::string AwaitJobId(Shell& cleanup_shell, WaitLimit limit) {
  const std::optional<std::string> report = cleanup_shell.channel().Read(limit);
  if (!report && !cleanup_shell.channel().has_ended()) {
    throw GrowError(MAPC_GROW_ERR_TIMEOUT, "the job could not be submitted in time");
  }
  const Words words = Split(report.value_or(""), " ");
  if (words.empty() || words[0] != "0") {
    throw GrowError(MAPC_GROW_ERR_REFUSED, "the job was not submitted: " + cleanup_shell.errors());
  }
  if (words.size() != 2) {
    throw GrowError(MAPC_GROW_ERR_INVALID,
                    "the submit command's last line is not a job id alone: " + report->substr(2));
  }
  return words[1];
}

Companion SubmitAndWait(const GrowRequest& request, WaitLimit limit) {
  const Time start = Clock::now();
  Rendezvous rendezvous(limit);
  const std::unique_ptr<Scheduler> scheduler =
      request.provider == Provider::kSlurm
          ? MakeSlurm(request, rendezvous.name())
          : std::make_unique<SiteCommands>(request, rendezvous.name());
  const Submission submission = scheduler->Prepare(limit);
  auto cleanup_shell =
      std::make_unique<Shell>(CleanupScript(submission), SubmitEnvironment(request));
  const std::string job = AwaitJobId(*cleanup_shell, limit);
  std::string state;
  while (Clock::now() < limit.deadline) {
    // Poll less and less often, to spare the scheduler. The companion's connection still ends the
    // pause at once.
    const auto pause = std::clamp<Clock::duration>((Clock::now() - start) / 4, 500ms, 30s);
    if (std::optional<Channel> connection =
            rendezvous.AcceptCompanion(request.ranks(), limit.AtMost(pause))) {
      connection->Write(job);
      scheduler->OnConnected(job, {.stop_fd = limit.stop_fd});
      return {job, std::move(cleanup_shell), std::move(*connection)};
    }
    if (Clock::now() >= limit.deadline) break;
    const std::string polled = scheduler->Poll(job, limit);
    if (Clock::now() < limit.deadline) state = polled;
  }
  throw GrowError(MAPC_GROW_ERR_TIMEOUT,
                  "job " + job + " was not ready in time" + (state.empty() ? "" : ": " + state));
}

class SchedulerSource : public NodeSource {
 public:
  explicit SchedulerSource(GrowRequest request)
      : stop_fd_(Own(eventfd(0, EFD_CLOEXEC), "eventfd")) {
    std::packaged_task<Companion()> task([request = std::move(request), stop_fd = stop_fd_.get()] {
      try {
        return SubmitAndWait(request, {request.deadline, stop_fd});
      } catch (const GrowError& failure) {
        // A slow step that failed because of the deadline counts as a timeout.
        if (failure.status != MAPC_GROW_ERR_SYSTEM || Clock::now() < request.deadline) throw;
        throw GrowError(MAPC_GROW_ERR_TIMEOUT, failure.what());
      }
    });
    pending_ = task.get_future();
    thread_ = StartWithSignalsBlocked(std::move(task));
  }

  ~SchedulerSource() override {
    eventfd_write(stop_fd_.get(), 1);
    thread_.join();
  }

  bool IsReady() override {
    if (!companion_) {
      if (pending_.wait_for(0s) != std::future_status::ready) return false;
      companion_ = pending_.get();
    }
    companion_->connection.Read({Clock::now()});
    if (companion_->connection.has_ended()) ThrowLost("ended before it joined");
    return true;
  }

  // MPI would wait for a dead companion, so the companion must first confirm that all its ranks are
  // alive.
  JoinPlan BeginJoin(const std::string& port) override {
    Channel& connection = companion_->connection;
    connection.Write(port);
    if (connection.Read(WaitLimit().AtMost(30s)) == kJoining) return {};
    ThrowLost(connection.has_ended() ? "ended before it joined" : "does not answer");
  }

  void Release() override {
    companion_->connection.Write(kReleased);
    companion_->cleanup_shell->channel().Write(kReleased);
  }

 private:
  [[noreturn]] void ThrowLost(const char* why) const {
    throw GrowError(MAPC_GROW_ERR_LOST, "job " + companion_->job + ' ' + why);
  }

  Descriptor stop_fd_;
  std::future<Companion> pending_;
  std::optional<Companion> companion_;
  std::thread thread_;
};

}  // namespace

Variables SubmitEnvironment(const GrowRequest& request) {
  Variables environment = request.environment;
  std::erase_if(environment, [](const auto& variable) {
    const auto begins = [&](std::string_view prefix) { return variable.first.starts_with(prefix); };
    return std::ranges::any_of(kDroppedPrefixes, begins) &&
           std::ranges::none_of(kKeptPrefixes, begins);
  });
  return environment;
}

std::string SubmitLine(const GrowRequest& request, const std::string& name, const Words& submit,
                       const std::string& cancel) {
  Words launch = Launcher(request);
  launch.insert(launch.end(), {"-n", std::to_string(request.ranks()), "/bin/sh", "-c",
                               RankScript(request, name, cancel)});
  const std::string script = "#!/bin/sh\nexec " + Quoted(launch) + '\n';
  return "printf %s " + Quoted({script}) + " | " + Quoted(submit);
}

std::unique_ptr<NodeSource> MakeSchedulerSource(GrowRequest request) {
  return std::make_unique<SchedulerSource>(std::move(request));
}

}  // namespace mapclient::grow
