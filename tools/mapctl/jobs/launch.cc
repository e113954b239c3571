#include "tools/mapctl/jobs/launch.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/job_variables.h"
#include "mapclient_settings.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/jobs/rank.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

namespace fs = std::filesystem;
using mapclient::Pointers;
using mapclient::Words;

constexpr char kHookName[] = "mapperd-rank";

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

// The file behind a command's name and all its links, or empty.
fs::path ProgramOf(const std::string& word) {
  std::error_code absent;
  if (absl::StrContains(word, '/')) return fs::canonical(word, absent);
  const char* path = std::getenv("PATH");
  for (const std::string& folder : Words(absl::StrSplit(path ? path : "", ':'))) {
    const fs::path file = fs::path(folder) / word;
    if (access(file.c_str(), X_OK) == 0) return fs::canonical(file, absent);
  }
  return {};
}

// Every MPI calls its launcher mpirun and mpiexec, so only the file can tell whose it is.
Launcher LauncherOf(const std::string& word) {
  const std::string name = fs::path(word).stem();
  if (!IsOneOf(name, {"mpirun", "mpiexec", "orterun", "oshrun", "prterun", "srun"})) {
    return Launcher::kNone;
  }
  const fs::path program = ProgramOf(word);
  if (program.empty()) return Launcher::kNone;
  if (program.filename() == "srun") return Launcher::kSrun;
  if (program.extension() == ".hydra") return Launcher::kHydra;
  if (IsOneOf(program.filename().native(), {"orterun", "prte", "prterun"}))
    return Launcher::kOpenMpi;
  const auto has_beside = [&](const char* other) {
    return access((program.parent_path() / other).c_str(), X_OK) == 0;
  };
  if (has_beside("mpiexec.hydra") == has_beside("ompi_info")) return Launcher::kNone;
  return has_beside("ompi_info") ? Launcher::kOpenMpi : Launcher::kHydra;
}

// Its index, or the number of words. Another program's arguments may name one and mean anything.
std::size_t FindLauncher(const Words& argv) {
  const bool runs_its_arguments = IsOneOf(fs::path(argv[0]).filename().native(),
                                          {"env", "nice", "nohup", "numactl", "salloc", "setsid",
                                           "stdbuf", "taskset", "time", "timeout"});
  for (std::size_t at = 0; at < (runs_its_arguments ? argv.size() : 1); ++at) {
    if (LauncherOf(argv[at]) != Launcher::kNone) return at;
  }
  return argv.size();
}

// How many words after one of Hydra's options belong to it.
std::optional<std::size_t> HydraArity(std::string_view option, std::string_view next) {
  option.remove_prefix(option.starts_with("--") ? 2 : 1);
  const bool has_value = absl::StrContains(std::string(option), '=');
  const std::string_view name = option.substr(0, option.find('='));
  if (name == "genv" || name == "env") {
    const std::string_view first = has_value ? option.substr(name.size() + 1) : next;
    return (has_value ? 0 : 1) + (absl::StrContains(std::string(first), '=') ? 0 : 1);
  }
  if (name == "configfile") return std::nullopt;
  if (has_value || IsOneOf(name, {"debug",
                                  "disable-auto-cleanup",
                                  "disable-hostname-propagation",
                                  "disable-x",
                                  "enable-auto-cleanup",
                                  "enable-hostname-propagation",
                                  "enable-x",
                                  "envall",
                                  "envnone",
                                  "genvall",
                                  "genvnone",
                                  "h",
                                  "help",
                                  "hybrid-hosts",
                                  "info",
                                  "l",
                                  "pmi-port",
                                  "prepend-rank",
                                  "print-all-exitcodes",
                                  "profile",
                                  "report-bindings",
                                  "skip-launch-node",
                                  "v",
                                  "verbose",
                                  "version"})) {
    return 0;
  }
  if (IsOneOf(name, {"bind-to",
                     "binding",
                     "bootstrap",
                     "bootstrap-exec",
                     "demux",
                     "envlist",
                     "errfile",
                     "errfile-pattern",
                     "f",
                     "g",
                     "genvlist",
                     "gpu-subdevs-per-proc",
                     "gpus-per-proc",
                     "host",
                     "hostfile",
                     "hostlist",
                     "hosts",
                     "iface",
                     "launcher",
                     "launcher-exec",
                     "localhost",
                     "machine",
                     "machinefile",
                     "machinelist",
                     "machines",
                     "map-by",
                     "membind",
                     "memory-alloc-kinds",
                     "n",
                     "nameserver",
                     "np",
                     "order-nodes",
                     "outfile",
                     "outfile-pattern",
                     "output-from",
                     "ppn",
                     "prepend-pattern",
                     "rankmap",
                     "rmk",
                     "topolib",
                     "usize",
                     "wdir"})) {
    return 1;
  }
  return std::nullopt;
}

// Hydra has no way to wrap its ranks, so the hook goes before the program of each part.
absl::Status HookHydra(Words& argv, std::size_t at, const std::string& hook) {
  while (++at < argv.size()) {
    if (argv[at].starts_with('-')) {
      const auto arity = HydraArity(argv[at], at + 1 < argv.size() ? argv[at + 1] : "");
      if (!arity) {
        return WrongCall(fmt::format(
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

// An agent of the user's own, such as valgrind, runs behind the hook.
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
        IsOneOf(argv[i - 1], {"orte_fork_agent", "odls_base_exec_agent"})) {
      chain(argv[i]);
    }
  }
  return absl::OkStatus();
}

// srun has one task prolog, so the hook runs the user's in its turn.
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

// The variables that the user has set, and that libmapclient therefore leaves alone.
Words KeptVariables(const mapc_settings* settings) {
  Words kept;
  while (const char* name = mapc_settings_kept(settings, kept.size())) kept.emplace_back(name);
  return kept;
}

}  // namespace

absl::StatusOr<Launch> PlanLaunch(Words command) {
  if (command.empty()) {
    return WrongCall("give the command after --, as in `mapctl exec -- mpirun ./solver`");
  }
  std::error_code unknown;
  const fs::path hook = fs::read_symlink("/proc/self/exe", unknown).replace_filename(kHookName);
  if (access(hook.c_str(), X_OK) != 0) return FileError("run", hook);
  ASSIGN_OR_RETURN(const JobSettings opened, OpenJobSettings());
  const mapc_settings* settings = opened.get();
  Launch launch{.argv = std::move(command), .hook = hook};
  auto& environment = launch.environment;
  for (char** entry = environ; *entry; ++entry) {
    const char* equals = std::strchr(*entry, '=');
    if (equals) environment.emplace(std::string(*entry, equals - *entry), equals + 1);
  }
  const std::size_t at = FindLauncher(launch.argv);
  if (at < launch.argv.size()) launch.launcher = LauncherOf(launch.argv[at]);

  // A launcher gets none of this host's devices: it may be a login node, and an equal value that
  // the user gives on the command line would pass for ours.
  const bool runs_here = launch.launcher == Launcher::kNone;
  if (runs_here && mapc_settings_transport(settings) == MAPC_TRANSPORT_NONE) {
    Remark(fmt::format("no device is chosen on this host: {}", mapc_settings_text(settings)));
  }
  for (std::uint32_t i = 0; const char* name = mapc_settings_name(settings, i); ++i) {
    if (!runs_here && name != std::string_view(MAPC_NETWORKS_VARIABLE)) continue;
    environment.erase(name);
    if (const char* value = mapc_settings_value(settings, i)) environment[name] = value;
  }
  const Words kept = KeptVariables(settings);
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

Result RunExec(const Options& options) {
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch(options.words));
  Words entries = mapclient::EntriesOf(launch.environment);
  execvpe(launch.argv[0].c_str(), Pointers(launch.argv).data(), Pointers(entries).data());
  const int cause = errno;
  Remark(fmt::format("cannot run {}: {}", launch.argv[0], std::strerror(cause)));
  std::_Exit(cause == ENOENT ? 127 : 126);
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
  const Words kept = KeptVariables(settings);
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
    if (!kept.empty()) Remark("left to your own settings: " + absl::StrJoin(kept, ", "));
  }
  if (has_device) return Verdict::kFine;
  Remark(fmt::format("no device is chosen: {}", mapc_settings_text(settings)));
  return Verdict::kFinding;
}

}  // namespace mapperd::mapctl
