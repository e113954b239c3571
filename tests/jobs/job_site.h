// Hosts that run real jobs, on a simulated fabric with a real OpenSM and a mapperd for each. It
// needs root: see SKIP_WITHOUT_NAMESPACES. Use it from one thread. Whatever goes wrong throws.
//
// Each host has its own name, process ids, /run, /dev/shm and $TMPDIR, and its map in /run/mapperd.
// It is "nodeN" on eth0 (10.73.0.0/16) and "inodeN" on ib0 (10.74.0.0/16); both are veths. All
// other files are shared. Its PATH has mapctl, ring-openmpi, ring-mpich (see ring.c) and an `ssh`
// that reaches the other hosts, so mpirun.openmpi and mpirun.mpich need no option for that. Every
// process on a host dies with this object, or with the test.
#pragma once

#include "core/fabric/generate.h"
#include "tools/sim/cluster.h"

namespace mapperd::test {

using Environment = std::map<std::string, std::string>;

struct JobSiteOptions {
  int hosts = 2;
  // The adapters are "node0001" to "node0032", four on each leaf. mapperd's candidate and OpenSM
  // use the last adapter.
  Fabric fabric = FatTree2(8);
  // Each host's adapter, by node description. If empty, the hosts get the fabric's first adapters.
  std::vector<std::string> adapters;
  // Each host's name for its fabric interface. If empty, every host uses "ib0".
  std::vector<std::string> interfaces;
  // Set this for jobs that attach to ibsim, which identifies its clients by pid. The hosts then
  // share the test's PID namespace, so a process that leaves its process group must end by itself.
  bool share_pids = false;
  std::string cluster = "test";
  // Another site, whose Ethernet this site shares. Neither site knows the other's host names. Their
  // fabrics are separate, and use the same addresses.
  class JobSite* neighbour = nullptr;
};

// Bytes that left a host's interfaces, by the kernel's counters.
struct BytesSent {
  std::uint64_t ethernet = 0;
  std::uint64_t fabric = 0;

  double FabricShare() const { return static_cast<double>(fabric) / (ethernet + fabric); }
  BytesSent operator-(const BytesSent& before) const {
    return {ethernet - before.ethernet, fabric - before.fabric};
  }
};

// Quotes `word` for a shell.
std::string Quoted(std::string_view word);

class JobSite {
 public:
  // Returns when every host answers, and has a map with the addresses of all.
  explicit JobSite(JobSiteOptions options = {});

  Cluster& cluster() { return cluster_; }
  std::vector<std::string> hosts() const;  // "node1" and up, in order.
  ClusterNode& agent(const std::string& host) { return *Find(host).agent; }
  const std::string& fabric_address(const std::string& host) { return Find(host).fabric_address; }
  // Where commands start, on every host.
  std::filesystem::path home() const { return scratch_ / "home"; }
  std::filesystem::path ssh() const { return scratch_ / "bin/ssh"; }

  // Powering a host off ends its processes and its agent, and takes its links down. Powering it on
  // brings the links up and boots it. Neither call waits for the map to change.
  void PowerOff(const std::string& host);
  void PowerOn(const std::string& host);

  // Runs `argv` on `host` as a login would: it inherits nothing from the test, and is no child of
  // it. Killing the command kills the process group there. Process ids are the host's own.
  Command On(const std::string& host, const std::vector<std::string>& argv,
             const Environment& environment = {}) const;
  Finished Shell(const std::string& host, const std::string& script,
                 const Environment& environment = {}) const;
  // In the background, with its output and errors in home() / log.
  Process Start(const std::string& host, const std::string& script, const std::string& log,
                const Environment& environment = {}) const;

  // For files in home(). Write makes them executable, and Read gives "" for one that is missing.
  std::filesystem::path Write(const std::string& name, std::string_view text) const;
  std::string Read(const std::string& name) const;
  // Waits until the file contains `text`, and returns the whole file.
  std::string WaitForText(const std::string& name, std::string_view text) const;

  BytesSent Sent(const std::string& host);
  BytesSent Sent();  // By all hosts.

 private:
  struct Host {
    ClusterNode* agent;
    std::string interface;
    std::string fabric_address;
    std::optional<Process> init;
  };
  Host& Find(const std::string& name);
  void Boot(Host& host, bool share_pids);

  ScratchDir scratch_;
  Cluster cluster_;
  std::vector<Host> hosts_;
};

}  // namespace mapperd::test
