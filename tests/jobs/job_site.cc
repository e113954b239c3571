#include "tests/jobs/job_site.h"

#include <fstream>
#include <sstream>

#include "common/base/words.h"
#include "fmt/core.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;

void WriteProgram(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  Must(ReplaceFile(path, text));
  fs::permissions(path, fs::perms{0755});
}

ClusterOptions ClusterFor(const JobSiteOptions& options) {
  ClusterOptions cluster{.etcd_members = 0,
                         .candidates = 1,
                         .agents = options.hosts,
                         .agent_name = "node",
                         .namespaces = true,
                         .name = options.cluster};
  if (options.neighbour) cluster.neighbour = &options.neighbour->cluster().network();

  for (const std::string& adapter : options.adapters) {
    cluster.agent_adapters.push_back(NodeCalled(options.fabric, adapter).guid);
  }
  return cluster;
}

}  // namespace

std::string Quoted(std::string_view word) { return mapclient::ShellWord(word); }

JobSite::JobSite(JobSiteOptions options) : cluster_(options.fabric, ClusterFor(options)) {
  fs::create_directories(home());
  fs::create_directories(scratch_ / "rsh");
  WriteProgram(ssh(), fmt::format("#!/bin/sh\nexec {} {} \"$@\"\n",
                                  Quoted(Built("test-bin/mapperd-rsh").string()),
                                  Quoted((scratch_ / "rsh").string())));
  std::string names = "127.0.0.1 localhost\n";
  for (ClusterNode* agent : cluster_.agents()) {
    const std::string& name = agent->name();
    const std::string interface =
        options.interfaces.empty() ? "ib0" : options.interfaces.at(hosts_.size());
    const std::string address = cluster_.network().AddFabricInterface(name, interface);
    agent->setup().settings += fmt::format("fabric_interfaces = ['{}']\n", interface);
    names += fmt::format("{0} {1}\n{2} i{1}\n", agent->setup().host, name, address);
    for (const std::string& alias : {"i" + name, agent->setup().host, address}) {
      fs::create_symlink(name, scratch_ / "rsh" / alias);
    }
    hosts_.push_back({agent, interface, address});
  }
  Must(ReplaceFile(scratch_ / "hosts", names));
  for (Host& host : hosts_) Boot(host, options.share_pids);
  cluster_.BringUp();
  for (const std::string& host : hosts()) {
    if (WaitUntil([&] { return Shell(host, "true").status == 0; })) continue;
    throw std::runtime_error(fmt::format("{} did not boot: {}", host, Read("boot.log")));
  }
}

// When the first process of a PID namespace ends, the kernel kills all the others.
void JobSite::Boot(Host& host, bool share_pids) {
  fs::create_directories(host.agent->run_dir());
  Command command{.argv = host.agent->setup().prefix, .log = home() / "boot.log"};
  command.argv.insert(
      command.argv.end(),
      {"env", "--ignore-environment", "HOME=" + home().string(), "USER=root", "TMPDIR=/run/tmp",
       fmt::format("PATH={}:{}:{}:/usr/sbin:/usr/bin:/sbin:/bin", ssh().parent_path().string(),
                   Built("bin").string(), Built("test-bin").string()),
       "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
       // All hosts share a few cores.
       "OMPI_MCA_mpi_yield_when_idle=1", "OMPI_MCA_hwloc_base_binding_policy=none", "unshare",
       "--ipc", "--mount", "--uts", "--mount-proc", "--kill-child", share_pids ? "--" : "--pid",
       fs::path(MAPPERD_JOBS_DIR) / "boot.sh", host.agent->name(), scratch_.path(),
       host.agent->run_dir(), Built("test-bin/mapperd-rsh")});
  host.init = Must(Process::Start(command));
}

void JobSite::PowerOff(const std::string& host) {
  Find(host).init.reset();
  agent(host).Kill();
  agent(host).LoseRunDir();
  Must(cluster_.simulator().Clear(agent(host).adapter()));
}

void JobSite::PowerOn(const std::string& host) {
  Must(cluster_.simulator().ReLink(agent(host).adapter()));
  fs::remove(scratch_ / "rsh" / host);
  Boot(Find(host), false);

  cluster_.WaitFor(host + " to boot", [&] { return Shell(host, "true").status == 0; });
  // The agent runs outside the host's mounts, and needs a new boot id too.
  const fs::path id = Write(host + ".boot", Shell(host, "cat /run/boot_id").output);
  const std::vector<std::string> prefix = agent(host).setup().prefix;
  agent(host).setup().prefix.insert(
      agent(host).setup().prefix.end(),
      {"unshare", "--mount", "sh", "-c",
       R"(mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@")", id});
  agent(host).Start();
  agent(host).setup().prefix = prefix;
}

JobSite::Host& JobSite::Find(const std::string& name) {
  for (Host& host : hosts_) {
    if (host.agent->name() == name) return host;
  }
  throw std::runtime_error("the site has no host " + name);
}

std::vector<std::string> JobSite::hosts() const {
  std::vector<std::string> names;
  names.reserve(hosts_.size());
  for (const Host& host : hosts_) names.push_back(host.agent->name());
  return names;
}

Command JobSite::On(const std::string& host, const std::vector<std::string>& argv,
                    const Environment& environment) const {
  Command command{.argv = {ssh(), host, "exec", "env"}};
  for (const auto& [name, value] : environment) {
    command.argv.push_back(Quoted(fmt::format("{}={}", name, value)));
  }
  for (const std::string& word : argv) command.argv.push_back(Quoted(word));
  return command;
}

Finished JobSite::Shell(const std::string& host, const std::string& script,
                        const Environment& environment) const {
  return Must(Run(On(host, {"sh", "-c", script}, environment)));
}

Process JobSite::Start(const std::string& host, const std::string& script, const std::string& log,
                       const Environment& environment) const {
  Command command = On(host, {"sh", "-c", script}, environment);
  command.log = home() / log;
  return Must(Process::Start(command));
}

fs::path JobSite::Write(const std::string& name, std::string_view text) const {
  WriteProgram(home() / name, text);
  return home() / name;
}

std::string JobSite::Read(const std::string& name) const { return ReadLog(home() / name); }

std::string JobSite::WaitForText(const std::string& name, std::string_view text) const {
  std::string all;
  if (WaitUntil([&] { return (all = Read(name)).find(text) != std::string::npos; })) return all;
  throw std::runtime_error(fmt::format("waited in vain for '{}' in {}:\n{}", text, name, all));
}

BytesSent JobSite::Sent(const std::string& host) {
  const Host& found = Find(host);
  std::ifstream table(fmt::format("/proc/{}/net/dev", found.init->pid()));
  std::map<std::string, std::uint64_t> sent;
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields(line);
    std::string interface;
    fields >> interface;
    // The first eight counters are for received traffic.
    for (int i = 0; i <= 8; ++i) fields >> sent[interface];
  }
  return {sent.at("eth0:"), sent.at(found.interface + ":")};
}

BytesSent JobSite::Sent() {
  BytesSent all;
  for (const std::string& host : hosts()) {
    const BytesSent one = Sent(host);
    all.ethernet += one.ethernet;
    all.fabric += one.fabric;
  }
  return all;
}

}  // namespace mapperd::test
