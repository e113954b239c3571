// One mapperd of a test cluster, with folders and a log of its own.
#pragma once

#include "mapclient.h"
#include "tools/sim/site.h"

namespace mapperd::test {

using Snapshot = std::unique_ptr<mapc_snapshot, decltype(&mapc_snapshot_close)>;

class ClusterNode {
 public:
  // The node's configuration. A change takes effect at the next Start.
  struct Setup {
    std::string name;
    std::filesystem::path program = Product("bin/mapperd");
    Guid adapter{};
    Guid port_guid{};
    std::string host = "127.0.0.1";
    int port = 0;
    std::filesystem::path credential;
    std::filesystem::path state_dir;
    std::vector<std::string> candidates;
    std::vector<std::string> etcd;
    std::string cluster = "test";
    std::string settings;  // Further lines.
    std::vector<std::string> prefix;
    std::map<std::string, std::string> environment;
    Simulator* simulator = nullptr;  // Set if it is attached to the fabric, as candidates are.
  };
  ClusterNode(std::filesystem::path folder, Setup setup);

  Setup& setup() { return setup_; }
  const std::string& name() const { return setup_.name; }
  Guid adapter() const { return setup_.adapter; }
  int port() const { return setup_.port; }
  std::string address() const;  // "HOST:PORT".
  std::filesystem::path config() const { return folder_ / "mapperd.toml"; }
  std::filesystem::path run_dir() const { return folder_ / "run"; }
  const std::filesystem::path& state_dir() const { return setup_.state_dir; }
  Process& process() { return process_.value(); }
  pid_t pid() const { return process_.value().pid(); }

  void Start();  // Returns at once. Kills the daemon first if it is running.
  void Kill();
  int Terminate();  // SIGTERM. Returns the exit status.
  void Stop();      // SIGSTOP. Returns when that has taken effect.
  void Continue();
  void LoseRunDir() const;  // All at once, as in a reboot.
  // True after Start or Continue, and false after Kill, Terminate or Stop.
  bool is_running() const { return process_ && !is_stopped_; }

  std::optional<SiteStatus> Status() const;  // None unless it is awake and answers.
  ApiClient Reader() const { return Must(ReaderAt(run_dir())); }
  Finished Mapctl(std::vector<std::string> arguments) const;
  std::string Log() const;  // Covers all runs of the daemon.

  // What a job on this node finds through libmapclient: null and zero if there is no map.
  Snapshot OpenSnapshot() const;
  Epoch ServedEpoch() const;

 private:
  std::filesystem::path folder_;
  Setup setup_;
  std::optional<Process> process_;
  bool is_stopped_ = false;
};

}  // namespace mapperd::test
