#include "libmapclient/mpi/grow/scheduler.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "libmapclient/mpi/grow/placement.h"
#include "libmapclient/mpi/grow/shell.h"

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

}  // namespace

std::unique_ptr<Scheduler> MakeSiteCommands(const GrowRequest& request, const std::string& name) {
  return std::make_unique<SiteCommands>(request, name);
}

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

}  // namespace mapclient::grow
