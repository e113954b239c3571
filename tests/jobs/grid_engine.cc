#include "tests/jobs/grid_engine.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"

namespace mapperd::test {

GridEngine::GridEngine(JobSite& site) : site_(site) {
  const std::filesystem::path unpacked = Built("gridengine");
  if (!std::filesystem::exists(unpacked)) {
    throw std::runtime_error(unpacked.string() + " is missing; tools/dev test unpacks it");
  }
  const std::string path = Ask("echo $PATH");
  environment_ = {{"SGE_ROOT", site.home() / "sge"},
                  {"SGE_CELL", "default"},
                  {"SGE_QMASTER_PORT", "6444"},
                  {"SGE_EXECD_PORT", "6445"},
                  {"PATH", fmt::format("{}:{}", (unpacked / "usr/lib/gridengine").string(), path)}};
  const std::vector<std::string> hosts = site.hosts();
  std::vector<std::string> argv = {MAPPERD_JOBS_DIR "/grid_engine.sh", unpacked};
  argv.insert(argv.end(), hosts.begin(), hosts.end());
  Must(OutputOf(site.On(hosts[0], argv, environment_)));
  for (const std::string& host : hosts) Must(OutputOf(site.On(host, {"sge_execd"}, environment_)));
  // The state "u" means that the master has not heard from the host.
  if (!WaitUntil([&] { return Ask("sleep 0.05; qstat -f -qs u").empty(); })) {
    throw std::runtime_error("Grid Engine's hosts did not come up:\n" +
                             Ask("tail sge/spool/qmaster/messages sge/spool/execd/*/messages"));
  }
}

Finished GridEngine::Shell(const std::string& script) const {
  return site_.Shell(site_.hosts()[0], script, environment_);
}

std::string GridEngine::Ask(const std::string& script) const {
  return std::string(absl::StripAsciiWhitespace(
      Must(OutputOf(site_.On(site_.hosts()[0], {"sh", "-c", script}, environment_)))));
}

void GridEngine::SetQueue(const std::string& attribute, const std::string& value) const {
  Ask(fmt::format("qconf -rattr queue {} {} all.q", attribute, Quoted(value)));
}

std::string GridEngine::Submit(const std::string& words) const {
  return Ask("qsub -terse -cwd -V -j y -o 'sge-$JOB_ID.out' " + words);
}

std::string GridEngine::OutputFile(const std::string& job) {
  return fmt::format("sge-{}.out", job);
}

int GridEngine::Wait(const std::string& job) const {
  // The fields of a line of accounting(5).
  constexpr std::size_t kJob = 5, kExitStatus = 12, kParallelTask = 41;
  int status = 0;
  const auto has_ended = [&] {
    const std::string accounting = site_.Read("sge/default/common/accounting");
    for (const auto line : absl::StrSplit(accounting, '\n')) {
      const std::vector<std::string> fields = absl::StrSplit(line, ':');
      if (fields.size() > kParallelTask && fields[kJob] == job && fields[kParallelTask] == "NONE") {
        status = std::stoi(fields[kExitStatus]);
        return true;
      }
    }
    return false;
  };
  if (WaitUntil(has_ended)) return status;
  throw std::runtime_error(
      fmt::format("{}\n{}", Shell("qstat -j " + job).output, site_.Read(OutputFile(job))));
}

}  // namespace mapperd::test
