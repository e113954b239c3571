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
constexpr char kShellVariable[] = "SGE_STARTER_SHELL_PATH";  // Only qrsh names no shell.

// Joins the words without quoting them, as Grid Engine does. mpirun relies on that to send
// "PATH=...; export PATH; orted ...".
std::string Line(const Words& words) {
  std::string line;
  for (const std::string& word : words) line.append(word).push_back(' ');
  line.pop_back();
  return line;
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

enum class JobKind {
  kScript,
  kCommand,  // `qsub -b y`, and all that qrsh starts: its words are a line for the shell.
  kProgram,  // The same, but with `-shell n` or `-noshell`: its words are an argv.
};

// Grid Engine tells a starter which shell to use, but not whether the job is a script. That is in
// the job's spooled configuration or, for qrsh, in the arguments of our parent, qrsh_starter.
JobKind ReadJobKind() {
  if (Variable(kShellVariable).empty()) {
    const std::string parent = "/proc/" + std::to_string(getppid()) + "/cmdline";
    return HasEntry(parent, '\0', "noshell") ? JobKind::kProgram : JobKind::kCommand;
  }
  const std::string config = Variable("SGE_JOB_SPOOL_DIR") + "/config";
  if (!HasEntry(config, '\n', "handle_as_binary=1")) return JobKind::kScript;
  return HasEntry(config, '\n', "no_shell=1") ? JobKind::kProgram : JobKind::kCommand;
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
int Exec(const std::string& program, Words argv) {
  execvp(program.c_str(), ToArgv(argv).data());
  const int cause = errno;
  std::fprintf(stderr, "%s: cannot run %s: %s\n", kName, program.c_str(), std::strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

int ExecInShell(Words arguments) {
  std::string shell = Variable(kShellVariable);
  if (shell.empty()) {
    const passwd* user = getpwuid(getuid());
    shell = user && *user->pw_shell != '\0' ? user->pw_shell : "/bin/sh";
  }
  const std::string name = shell.substr(shell.rfind('/') + 1);
  const bool is_login_shell = Variable("SGE_STARTER_USE_LOGIN_SHELL") == "true";
  arguments.insert(arguments.begin(), is_login_shell ? '-' + name : name);
  return Exec(shell, std::move(arguments));
}

// Runs what Grid Engine would have run if the queue had no starter_method. `words` are the
// starter's arguments, and are never empty. `mode` is the queue's shell_start_mode.
int ExecJob(Words words, const std::string& mode) {
  const JobKind kind = ReadJobKind();
  // In this mode, Grid Engine has replaced the script's name with "-s", and put the script on our
  // standard input. JOB_SCRIPT has the script's path, or a command's first word.
  const bool from_input = strcasecmp(mode.c_str(), "script_from_stdin") == 0;
  if (kind == JobKind::kCommand) {
    if (from_input) words.front() = Variable("JOB_SCRIPT");
    return ExecInShell({"-c", Line(words)});
  }
  const bool is_posix = strcasecmp(mode.c_str(), "posix_compliant") == 0;
  if (from_input || (kind == JobKind::kScript && is_posix)) return ExecInShell(std::move(words));
  return Exec(words.front(), words);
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
  return ExecJob({argv + 1, argv + argc}, Variable("SGE_STARTER_SHELL_START_MODE"));
}
