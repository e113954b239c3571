#include "libmapclient/integrations/gridengine/launch.h"

#include <strings.h>

namespace mapclient::gridengine {
namespace {

using Words = std::vector<std::string>;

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

}  // namespace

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

}  // namespace mapclient::gridengine
