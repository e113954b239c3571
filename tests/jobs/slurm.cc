#include "tests/jobs/slurm.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "fmt/core.h"

namespace mapperd::test {
namespace {

// Each host has a /run of its own. cgroup/v1 is the plug-in that does not need systemd.
constexpr char kSettings[] = R"(ClusterName=test
SlurmctldHost={controller}
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
TmpFS=/run/tmp
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,permit_job_expansion
SlurmdParameters=config_overrides
MessageTimeout=60
NodeName={hosts} CPUs=4
PartitionName=all Nodes=ALL Default=YES
{more}
)";

}  // namespace

Slurm::Slurm(JobSite& site, const std::string& settings) : site_(site) {
  const std::vector<std::string> hosts = site.hosts();
  environment_["SLURM_CONF"] = site.Write(
      "slurm/slurm.conf",
      fmt::format(kSettings, fmt::arg("controller", hosts[0]),
                  fmt::arg("folder", (site.home() / "slurm").string()),
                  fmt::arg("hosts", absl::StrJoin(hosts, ",")), fmt::arg("more", settings)));
  site.Write("slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n");
  SetPlugins("");
  // One munged serves all hosts. It needs --force, because only root can enter the site's folder.
  Ask("mungekey --keyfile /run/munge.key && munged --force --key-file /run/munge.key "
      "--socket $HOME/slurm/munge --log-file $HOME/slurm/munged.log --pid-file /run/munged.pid "
      "--seed-file /run/munged.seed && mkdir /run/slurmctld && slurmctld");
  site.WaitForText("slurm/slurmctld.log", "Running as primary controller");
  for (const std::string& host : hosts) {
    Must(OutputOf(site.On(host, {"sh", "-c", "mkdir /run/slurmd && slurmd"}, environment_)));
  }
  if (!WaitUntil([&] { return Ask("sinfo --noheader --format %t") == "idle"; })) {
    throw std::runtime_error("Slurm's hosts did not come up:\n" + Ask("tail slurm/*.log"));
  }
}

Finished Slurm::Shell(const std::string& script) const {
  return site_.Shell(site_.hosts()[0], script, environment_);
}

std::string Slurm::Ask(const std::string& script) const {
  return std::string(absl::StripAsciiWhitespace(
      Must(OutputOf(site_.On(site_.hosts()[0], {"sh", "-c", script}, environment_)))));
}

void Slurm::SetPlugins(const std::string& lines) const {
  site_.Write("slurm/plugstack.conf", lines);
}

std::string Slurm::Submit(const std::string& options, const std::string& script) const {
  return Ask(fmt::format("sbatch --parsable {} --wrap {}", options, Quoted(script)));
}

std::string Slurm::OutputFile(const std::string& job) { return fmt::format("slurm-{}.out", job); }

int Slurm::Wait(const std::string& job) const {
  std::string state;
  const auto has_ended = [&] {
    state = Ask("sleep 0.05; scontrol show job " + job);
    return absl::StrContains(state, "JobState=COMPLETED") ||
           absl::StrContains(state, "JobState=FAILED");
  };
  if (!WaitUntil(has_ended)) {
    throw std::runtime_error(fmt::format("{}\n{}", state, site_.Read(OutputFile(job))));
  }
  constexpr std::string_view kKey = " ExitCode=";  // Then "STATUS:SIGNAL".
  const std::string code = state.substr(state.find(kKey) + kKey.size());
  const int signal = std::stoi(code.substr(code.find(':') + 1));
  return signal != 0 ? 128 + signal : std::stoi(code);
}

}  // namespace mapperd::test
