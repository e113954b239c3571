// Submits a companion to Slurm. It uses Slurm's commands because, unlike libslurm, they work with
// every version.
//
// A second, tiny job is submitted too: the guard. It waits for the parent's job to end, and then
// cancels the companion. This clears the queue even if every process of the parent is killed.
#include <unistd.h>

#include <algorithm>
#include <set>

#include "libmapclient/mpi/grow/placement.h"
#include "libmapclient/mpi/grow/scheduler.h"
#include "libmapclient/mpi/grow/shell.h"

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

// The companion's job is pinned to the nodes picked from the map, with --nodelist. If the job is
// still pending after this time, the pin is removed. It allows two rounds of backfill.
constexpr auto kMaxPinnedWait = 1min;

constexpr std::string_view kLiveStates[] = {"PENDING",   "CONFIGURING", "RUNNING",  "RESIZING",
                                            "SUSPENDED", "STOPPED",     "SIGNALING"};

struct ParentJob {
  std::string partition, account, qos, reservation, features, time_left, end, nodes;
  bool is_exclusive = false;
};

class Slurm : public Scheduler {
 public:
  Slurm(const GrowRequest& request, const std::string& name)
      : request_(request), name_(name), guard_(name + "-guard") {}

  Submission Prepare(WaitLimit limit) override {
    ReadParent(limit);
    const Nodes nodes = ReadNodes(limit);
    const Result<Snapshot> opened = Snapshot::Open();
    const Snapshot map = opened ? *opened : Snapshot();  // Without a map, nothing is picked.
    // Nodes that sinfo calls idle are outside the reservation, so there is nothing to pick from.
    if (parent_.reservation.empty())
      pinned_ = PickHosts(map, request_.near, nodes.idle, request_.nodes);
    pinned_at_ = Clock::now();
    // Includes earlier companions' nodes.
    Words used = NamesOfHosts(map, nodes.all, request_.near);
    used.push_back(parent_.nodes);

    Words options = CompanionOptions();
    options.push_back("--exclude=" + Join(used));
    // Cancel by name, since sbatch may time out and yet have submitted the job.
    const std::string cancel = Quoted(Scancel(name_));
    std::string submit = Sbatch(options);
    if (!pinned_.empty()) {
      // The picked nodes may lack the memory or features that the job needs. If Slurm refuses them,
      // submit again without the pin.
      options.push_back("--nodelist=" + Join(pinned_));
      submit = Sbatch(options) + " 2>/dev/null || { " + cancel + " >/dev/null; " + submit + "; }";
    }
    Words guard = CommonOptions(guard_);
    guard.insert(guard.end(), {"--dependency=afterany:" + ParentId(), "--ntasks=1", "--time=1",
                               "--output=/dev/null", "--wrap=" + cancel});
    return {Quoted(guard) + " >/dev/null 2>&1; id=$(" + submit + R"() && echo "${id%%;*}")",
            cancel + " && " + Quoted(Scancel(guard_))};
  }

  std::string Poll(const std::string& job, WaitLimit limit) override {
    const CommandResult result = Squeue(job, "%T %r", limit);
    if (!result.ok && result.errors.find("Invalid job id") == std::string::npos) {
      return result.errors;
    }
    const std::string state = result.output.substr(0, result.output.find(' '));
    if (std::ranges::count(kLiveStates, state) == 0) {
      throw GrowError(MAPC_GROW_ERR_LOST,
                      "job " + job + " ended before it joined: " + result.output);
    }
    if (state == "PENDING" && !pinned_.empty() && !IsPinWorthKeeping(limit) &&
        RunCommand({"scontrol", "update", "JobId=" + job, "ReqNodeList="}, limit).ok) {
      pinned_.clear();
    }
    return result.output;
  }

  // The companion's time limit is what the parent had left at submission, but the companion has
  // since waited in the queue. So its end time is moved back to the parent's. sbatch's --deadline
  // would round the limit down, and could end the companion while the parent still needs it.
  void OnConnected(const std::string& job, WaitLimit limit) override {
    RunCommand(Scancel(guard_), limit);
    const bool parent_ends = parent_.end.find_first_of("0123456789") == 0;
    if (parent_ends && Squeue(job, "%e", limit).output > parent_.end) {  // Both are ISO 8601.
      RunCommand({"scontrol", "update", "JobId=" + job, "EndTime=" + parent_.end}, limit);
    }
  }

 private:
  struct Nodes {
    Words all;
    Words idle;
  };

  CommandResult RunCommand(const Words& argv, WaitLimit limit) const {
    return Run(argv, SubmitEnvironment(request_), limit);
  }

  CommandResult Squeue(const std::string& job, const std::string& format, WaitLimit limit) const {
    return RunCommand(
        {"squeue", "--noheader", "--states=all", "--jobs=" + job, "--format=" + format}, limit);
  }

  static Words Scancel(const std::string& name) {
    return {"scancel", "--user=" + std::to_string(getuid()), "--name=" + name};
  }

  std::string Variable(const char* name) const { return ValueOf(request_.environment, name); }

  // Uses JOB_TASK in a job array, since the plain id of an array's last task means the whole array.
  std::string ParentId() const {
    const std::string task = Variable("SLURM_ARRAY_TASK_ID");
    return task.empty() ? Variable("SLURM_JOB_ID") : Variable("SLURM_ARRAY_JOB_ID") + '_' + task;
  }

  void ReadParent(WaitLimit limit) {
    // Each field gets a leading '=', so that Split() does not drop empty fields.
    const CommandResult result =
        Squeue(ParentId(), "=%P\n=%a\n=%q\n=%v\n=%f\n=%L\n=%e\n=%N\n=%h", limit);
    Words fields = Split(result.output, "\n");
    if (!result.ok || fields.size() < 9) {
      throw GrowError(MAPC_GROW_ERR_SYSTEM,
                      "Slurm does not describe job " + ParentId() + ": " + result.errors);
    }
    for (std::string& field : fields) field = field == "=(null)" ? "" : field.substr(1);
    parent_ = {fields[0], fields[1], fields[2], fields[3],        fields[4],
               fields[5], fields[6], fields[7], fields[8] == "NO"};
  }

  // Returns no nodes if Slurm hides them from users. Slurm then places the companion by itself.
  Nodes ReadNodes(WaitLimit limit) const {
    const CommandResult result = RunCommand(
        {"sinfo", "--noheader", "--Node", "--partition=" + parent_.partition, "--format=%N %t"},
        limit);
    const Words words = Split(result.output, " \n");
    Nodes nodes;
    for (std::size_t i = 0; i + 1 < words.size(); i += 2) {
      nodes.all.push_back(words[i]);
      if (words[i + 1] == "idle") nodes.idle.push_back(words[i]);
    }
    return nodes;
  }

  bool IsPinWorthKeeping(WaitLimit limit) const {
    if (Clock::now() > pinned_at_ + kMaxPinnedWait) return false;
    const Words idle = ReadNodes(limit).idle;
    const std::set<std::string> sorted(idle.begin(), idle.end());
    return std::ranges::all_of(pinned_, [&](const auto& node) { return sorted.contains(node); });
  }

  static void AddIfSet(Words& options, const char* option, const std::string& value) {
    if (!value.empty()) options.push_back(option + value);
  }

  Words CommonOptions(const std::string& name) const {
    Words options = {"sbatch", "--parsable", "--no-requeue", "--export=ALL", "--job-name=" + name};
    AddIfSet(options, "--partition=", parent_.partition);
    AddIfSet(options, "--account=", parent_.account);
    AddIfSet(options, "--qos=", parent_.qos);
    return options;
  }

  Words CompanionOptions() const {
    Words options = CommonOptions(name_);
    AddIfSet(options, "--nodes=", std::to_string(request_.nodes));
    AddIfSet(options, "--ntasks-per-node=", std::to_string(request_.ranks_per_node));
    AddIfSet(options, "--time=", parent_.time_left);
    AddIfSet(options, "--reservation=", parent_.reservation);
    AddIfSet(options, "--constraint=", parent_.features);
    AddIfSet(options, "--cpus-per-task=", Variable("SLURM_CPUS_PER_TASK"));
    // sbatch refuses two ways to ask for memory.
    const auto is_memory = [](const std::string& option) {
      return option == "--mem" || option.starts_with("--mem=") || option.starts_with("--mem-per-");
    };
    if (std::ranges::none_of(request_.scheduler_options, is_memory)) {
      const std::string per_node = Variable("SLURM_MEM_PER_NODE");
      AddIfSet(options, "--mem=", per_node);
      if (per_node.empty()) AddIfSet(options, "--mem-per-cpu=", Variable("SLURM_MEM_PER_CPU"));
    }
    if (parent_.is_exclusive) options.emplace_back("--exclusive");
    return options;
  }

  // The user's options come after ours, and so override them. The job name comes last, since
  // cancelling depends on it.
  std::string Sbatch(Words options) const {
    options.insert(options.end(), request_.scheduler_options.begin(),
                   request_.scheduler_options.end());
    options.push_back("--job-name=" + name_);
    return SubmitLine(request_, name_, options, "scancel");
  }

  const GrowRequest& request_;
  const std::string name_;
  const std::string guard_;
  ParentJob parent_;
  Words pinned_;  // The picked nodes, for as long as the job is pinned to them.
  Time pinned_at_;
};

}  // namespace

std::unique_ptr<Scheduler> MakeSlurm(const GrowRequest& request, const std::string& name) {
  return std::make_unique<Slurm>(request, name);
}

}  // namespace mapclient::grow
