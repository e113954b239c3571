// A starter_method for Grid Engine. It sets the variables that make a job use this host's fabric
// devices. It then execs the job, so signals and the exit status belong to the job itself. See
// docs/schedulers.md.
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "common/base/words.h"
#include "libmapclient/integrations/scheduler/scheduled_job.h"

namespace mapclient::gridengine {
namespace {

constexpr char kName[] = "mapperd-sge-starter";

struct Job {
  enum class Kind {
    kScript,
    kCommand,  // `qsub -b y`, and all that qrsh starts: its words are a line for the shell.
    kProgram,  // The same, but with `-shell n` or `-noshell`: its words are an argv.
  };
  Kind kind = Kind::kScript;
  Words words;         // The starter's arguments. Never empty.
  std::string script;  // The script's path, or a command's first word.
  std::string shell;
  std::string shell_start_mode;
  bool is_login_shell = false;
};

struct Launch {
  std::string program;  // For execvp.
  Words argv;
};

Launch InShell(const Job& job, Words arguments) {
  const std::string name = job.shell.substr(job.shell.rfind('/') + 1);
  arguments.insert(arguments.begin(), job.is_login_shell ? '-' + name : name);
  return {job.shell, std::move(arguments)};
}

// Joins the words without quoting them, as Grid Engine does. mpirun relies on that to send
// "PATH=...; export PATH; orted ...".
std::string Line(const Words& words) {
  std::string line;
  for (const std::string& word : words) line.append(word).push_back(' ');
  line.pop_back();
  return line;
}

// Returns the command that Grid Engine would have run if the queue had no starter_method.
Launch LaunchOf(const Job& job) {
  const auto mode_is = [&](const char* mode) {
    return strcasecmp(job.shell_start_mode.c_str(), mode) == 0;
  };
  // In this mode, Grid Engine has replaced the script's name with "-s", and put the script on our
  // standard input.
  const bool from_input = mode_is("script_from_stdin");
  if (job.kind == Job::Kind::kCommand) {
    Words words = job.words;
    if (from_input) words.front() = job.script;
    return InShell(job, {"-c", Line(words)});
  }
  if (from_input || (job.kind == Job::Kind::kScript && mode_is("posix_compliant"))) {
    return InShell(job, job.words);
  }
  return {job.words.front(), job.words};
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool HasEntry(const std::string& path, char separator, const std::string& wanted) {
  std::ifstream file(path);
  for (std::string entry; std::getline(file, entry, separator);) {
    if (entry == wanted) return true;
  }
  return false;
}

// Grid Engine tells a starter which shell to use, but not whether the job is a script. That is in
// the job's spooled configuration or, for qrsh, in the arguments of our parent, qrsh_starter.
Job ReadJob(Words words) {
  Job job{.words = std::move(words),
          .script = Variable("JOB_SCRIPT"),
          .shell = Variable("SGE_STARTER_SHELL_PATH"),
          .shell_start_mode = Variable("SGE_STARTER_SHELL_START_MODE"),
          .is_login_shell = Variable("SGE_STARTER_USE_LOGIN_SHELL") == "true"};
  if (job.shell.empty()) {  // Only qrsh names no shell.
    const passwd* user = getpwuid(getuid());
    job.shell = user && *user->pw_shell != '\0' ? user->pw_shell : "/bin/sh";
    const std::string parent = "/proc/" + std::to_string(getppid()) + "/cmdline";
    job.kind = HasEntry(parent, '\0', "noshell") ? Job::Kind::kProgram : Job::Kind::kCommand;
  } else if (const std::string config = Variable("SGE_JOB_SPOOL_DIR") + "/config";
             HasEntry(config, '\n', "handle_as_binary=1")) {
    job.kind = HasEntry(config, '\n', "no_shell=1") ? Job::Kind::kProgram : Job::Kind::kCommand;
  }
  return job;
}

// Only the first host of a parallel job has the host file, so tasks on other hosts get an empty
// list.
Words ReadHosts() {
  if (Variable("PE").empty()) return {Variable("HOSTNAME")};
  Words hosts;
  std::ifstream file(Variable("PE_HOSTFILE"));
  for (std::string host, rest; file >> host && std::getline(file, rest);) hosts.push_back(host);
  return hosts;
}

void SetVariables() {
  Words hosts = ReadHosts();
  const std::vector<char*> names = ToArgv(hosts);
  const ScheduledTask task{.environment = environ,
                           .hosts = names.data(),
                           .host_count = hosts.size(),
                           .change = [](void*, const char* name, const char* value) {
                             value ? setenv(name, value, 1) : unsetenv(name);
                           }};
  if (const mapc_status status = PutOnFabric(&task); status != MAPC_OK) {
    std::fprintf(stderr, "%s: the job's settings stay as they are: %s\n", kName,
                 mapc_status_text(status));
  }
}

// Returns only on failure, with a shell's exit status. Grid Engine reserves 99 and 100.
int Exec(Launch launch) {
  execvp(launch.program.c_str(), ToArgv(launch.argv).data());
  const int cause = errno;
  std::fprintf(stderr, "%s: cannot run %s: %s\n", kName, launch.program.c_str(),
               std::strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

}  // namespace
}  // namespace mapclient::gridengine

int main(int argc, char** argv) {
  using namespace mapclient::gridengine;
  if (argc < 2 || !std::getenv("SGE_STARTER_SHELL_START_MODE")) {
    std::fprintf(stderr, "%s is run by Grid Engine: name it as a queue's starter_method\n", kName);
    return 2;
  }
  SetVariables();
  return Exec(LaunchOf(ReadJob({argv + 1, argv + argc})));
}
