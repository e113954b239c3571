// mapctl exec and mapctl env.
#include "tools/mapctl/jobs/launch.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/words.h"
#include "mapclient_settings.h"
#include "tools/mapctl/jobs/launchers.h"
#include "tools/mapctl/jobs/rank.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

namespace fs = std::filesystem;
using mapclient::Words;

constexpr char kHookName[] = "mapperd-rank";

// Finds a command in PATH, and resolves its symbolic links. Returns an empty path if there is none.
fs::path ProgramOf(const std::string& word) {
  std::error_code absent;
  if (absl::StrContains(word, '/')) return fs::canonical(word, absent);
  for (const std::string& folder : Words(absl::StrSplit(GetVariable("PATH"), ':'))) {
    const fs::path file = fs::path(folder) / word;
    if (access(file.c_str(), X_OK) == 0) return fs::canonical(file, absent);
  }
  return {};
}

// Every MPI calls its launcher mpirun and mpiexec, so only the real file tells which MPI it is.
Launcher LauncherOf(const std::string& word) {
  const std::string name = fs::path(word).stem();
  if (!IsOneOf(name, "mpirun mpiexec orterun oshrun prterun srun")) return Launcher::kNone;
  const fs::path program = ProgramOf(word);
  if (program.empty()) return Launcher::kNone;
  if (program.filename() == "srun") return Launcher::kSrun;
  if (program.extension() == ".hydra") return Launcher::kHydra;
  if (IsOneOf(program.filename().native(), "orterun prte prterun")) return Launcher::kOpenMpi;
  const auto has_beside = [&](const char* other) {
    return access((program.parent_path() / other).c_str(), X_OK) == 0;
  };
  if (has_beside("mpiexec.hydra") == has_beside("ompi_info")) return Launcher::kNone;
  return has_beside("ompi_info") ? Launcher::kOpenMpi : Launcher::kHydra;
}

// Returns the launcher's index in `argv`, or argv.size(). It looks past the first word only for
// wrappers such as `nice`, since another program's arguments could name a launcher for any reason.
std::size_t FindLauncher(const Words& argv) {
  const bool runs_its_arguments =
      IsOneOf(fs::path(argv[0]).filename().native(),
              "env nice nohup numactl salloc setsid stdbuf taskset time timeout");
  for (std::size_t at = 0; at < (runs_its_arguments ? argv.size() : 1); ++at) {
    if (LauncherOf(argv[at]) != Launcher::kNone) return at;
  }
  return argv.size();
}

// Hydra has no way to wrap its ranks, so the hook goes before the program of each part.
absl::Status HookHydra(Words& argv, std::size_t at, const std::string& hook) {
  while (++at < argv.size()) {
    if (argv[at].starts_with('-')) {
      const auto arity = HydraArity(argv[at], at + 1 < argv.size() ? argv[at + 1] : "");
      if (!arity) {
        return UsageError(fmt::format(
            "cannot find the program behind Hydra's option {}; leave out `mapctl exec`, and write "
            "{} before the program",
            argv[at], kHookName));
      }
      at += *arity;
    } else if (argv[at] != ":") {
      argv.insert(argv.begin() + at, hook);
      at = std::find(argv.begin() + at, argv.end(), ":") - argv.begin();
    }
  }
  return absl::OkStatus();
}

// Makes the hook Open MPI's fork agent. A fork agent of the user's own, such as valgrind, runs
// after it.
absl::Status HookOpenMpi(Launch& launch) {
  const std::string& hook = launch.hook;
  if (absl::StrContains(hook, ' ')) {
    return absl::FailedPreconditionError(fmt::format(
        "Open MPI cannot run '{}', as it has a space; install mapperd elsewhere", hook));
  }
  const auto chain = [&](std::string& agent) {
    if (!agent.starts_with(hook)) agent = agent.empty() ? hook : hook + ' ' + agent;
  };
  chain(launch.environment["OMPI_MCA_orte_fork_agent"]);
  chain(launch.environment["PRTE_MCA_odls_base_exec_agent"]);
  Words& argv = launch.argv;
  for (std::size_t i = 2; launch.launcher == Launcher::kOpenMpi && i < argv.size(); ++i) {
    if (argv[i - 2].starts_with('-') && argv[i - 2].ends_with("mca") &&
        IsOneOf(argv[i - 1], "orte_fork_agent odls_base_exec_agent")) {
      chain(argv[i]);
    }
  }
  return absl::OkStatus();
}

// srun has one task prolog, so the hook replaces the user's prolog and then runs it.
void HookSrun(Launch& launch) {
  const std::string& hook = launch.hook;
  const auto replace = [&](const std::string& users) {
    if (!users.empty() && users != hook) launch.environment[RANK_NEXT_PROLOG_VARIABLE] = users;
    return hook;
  };
  std::string& variable = launch.environment["SLURM_TASK_PROLOG"];
  variable = replace(variable);
  constexpr std::string_view kJoined = "--task-prolog=";
  Words& argv = launch.argv;
  for (std::size_t i = 1; launch.launcher == Launcher::kSrun && i < argv.size(); ++i) {
    if (argv[i - 1] == "--task-prolog") argv[i] = replace(argv[i]);
    if (argv[i].starts_with(kJoined)) {
      argv[i] = std::string(kJoined) + replace(argv[i].substr(kJoined.size()));
    }
  }
}

using JobSettings = std::shared_ptr<mapc_settings>;

// Returns the settings that libmapclient chooses for this host, given this process's environment.
absl::StatusOr<JobSettings> OpenJobSettings() {
  mapc_settings* settings = nullptr;
  const mapc_status status = mapc_settings_open(nullptr, nullptr, &settings);
  if (status != MAPC_OK) return absl::InternalError(mapc_status_text(status));
  return JobSettings(settings, mapc_settings_close);
}

}  // namespace

absl::StatusOr<Launch> PlanLaunch(Words command) {
  if (command.empty()) {
    return UsageError("give the command after --, as in `mapctl exec -- mpirun ./solver`");
  }
  std::error_code unknown;
  const fs::path hook = fs::read_symlink("/proc/self/exe", unknown).replace_filename(kHookName);
  if (access(hook.c_str(), X_OK) != 0) return FileError("run", hook);
  ASSIGN_OR_RETURN(const JobSettings opened, OpenJobSettings());
  const mapc_settings* settings = opened.get();
  Launch launch{{std::move(command), OwnEnvironment()}};
  launch.hook = hook;
  auto& environment = launch.environment;
  const std::size_t at = FindLauncher(launch.argv);
  if (at < launch.argv.size()) launch.launcher = LauncherOf(launch.argv[at]);

  // A launcher does not get this host's devices. This host may be a login node. Also, if the user
  // gave the same value on the launcher's command line, a rank would mistake it for ours.
  const bool runs_here = launch.launcher == Launcher::kNone;
  if (runs_here && mapc_settings_transport(settings) == MAPC_TRANSPORT_NONE) {
    Remark("no device is chosen on this host: {}", mapc_settings_text(settings));
  }
  for (std::uint32_t i = 0; const char* name = mapc_settings_name(settings, i); ++i) {
    if (!runs_here && name != std::string_view(MAPC_NETWORKS_VARIABLE)) continue;
    environment.erase(name);
    if (const char* value = mapc_settings_value(settings, i)) environment[name] = value;
  }
  // The variables that the user has set, and that libmapclient therefore leaves alone.
  const Words kept = CollectTexts(mapc_settings_kept, settings);
  if (!kept.empty()) environment[MAPC_KEEP_VARIABLE] = absl::StrJoin(kept, ",");
  if (const char* run_dir = std::getenv("MAPPERD_RUN_DIR")) {
    environment[RANK_RUN_DIR_VARIABLE] = run_dir;
  }

  if (launch.launcher == Launcher::kHydra) {
    RETURN_IF_ERROR(HookHydra(launch.argv, at, launch.hook));
  } else {
    // Under Slurm, Open MPI starts its daemons with srun. They are not ranks, and get no hook.
    if (launch.launcher != Launcher::kOpenMpi) HookSrun(launch);
    if (launch.launcher != Launcher::kSrun) RETURN_IF_ERROR(HookOpenMpi(launch));
  }
  return launch;
}

Result RunExec(const ExecOptions& options) {
  if (options.prove) return RunExecAndProve(options);
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch(options.words));
  ExecOrExit(std::move(launch), "mapctl");
}

Result RunEnv(const Options& options) {
  ASSIGN_OR_RETURN(const JobSettings opened, OpenJobSettings());
  const mapc_settings* settings = opened.get();
  Json set = Json::object();
  Words unset;
  std::string script;  // It has no comments, since an unquoted $(mapctl env) becomes one line.
  for (std::uint32_t i = 0; const char* name = mapc_settings_name(settings, i); ++i) {
    if (const char* value = mapc_settings_value(settings, i)) {
      set[name] = value;
      script += fmt::format("export {}={};\n", name, mapclient::ShellWord(value));
    } else {
      unset.emplace_back(name);
      script += fmt::format("unset {};\n", name);
    }
  }
  const Words kept = CollectTexts(mapc_settings_kept, settings);
  const mapc_transport transport = mapc_settings_transport(settings);
  const bool has_device = transport != MAPC_TRANSPORT_NONE;
  if (options.json) {
    const Json transport_name = transport == MAPC_TRANSPORT_VERBS ? "verbs" : "ip";
    PrintJson({{"transport", has_device ? transport_name : Json()},
               {"summary", mapc_settings_text(settings)},
               {"set", set},
               {"unset", unset},
               {"kept", kept}});
  } else {
    PrintRaw(script);
    if (!kept.empty()) Remark("keeping your own settings of " + absl::StrJoin(kept, ", "));
  }
  if (has_device) return ExitCode::kOk;
  Remark("no device is chosen: {}", mapc_settings_text(settings));
  return ExitCode::kFinding;
}

}  // namespace mapperd::mapctl
