#include "tools/sim/cluster_node.h"

#include <sys/wait.h>

#include "fmt/format.h"
#include "fmt/ranges.h"

namespace mapperd::test {

ClusterNode::ClusterNode(std::filesystem::path folder, Setup setup)
    : folder_(std::move(folder)), setup_(std::move(setup)) {
  std::filesystem::create_directories(folder_);
}

std::string ClusterNode::address() const { return fmt::format("{}:{}", setup_.host, setup_.port); }

void ClusterNode::Start() {
  Kill();
  Must(ReplaceFile(
      config(), fmt::format("cluster = '{}'\nhost_name = '{}'\nport_guids = ['{}']\nlisten = '{}'\n"
                            "credential = '{}'\nrun_dir = '{}'\nstate_dir = '{}'\n"
                            "candidates = {}\netcd = {}\n{}",
                            setup_.cluster, name(), ToString(setup_.port_guid), address(),
                            setup_.credential.string(), run_dir().string(), state_dir().string(),
                            setup_.candidates, setup_.etcd, setup_.settings)));
  std::vector<std::string> argv = setup_.prefix;
  argv.insert(argv.end(), {setup_.program, "--config", config()});
  Command command = setup_.simulator ? Must(setup_.simulator->At(adapter(), argv, Program::kDaemon))
                                     : Command{.argv = argv};
  for (const auto& [variable, value] : setup_.environment) {
    std::string& joined = command.environment[variable];
    joined =
        variable == "LD_PRELOAD" && !joined.empty() ? fmt::format("{}:{}", joined, value) : value;
  }
  command.log = folder_ / "mapperd.log";
  process_ = Must(Process::Start(command));
}

void ClusterNode::Kill() {
  process_.reset();
  is_stopped_ = false;
}

int ClusterNode::Terminate() {
  const int status = process().Stop();
  Kill();
  return status;
}

void ClusterNode::Stop() {
  process().Signal(SIGSTOP);
  siginfo_t stopped{};
  waitid(P_PID, pid(), &stopped, WSTOPPED | WEXITED | WNOWAIT);
  is_stopped_ = true;
}

void ClusterNode::Continue() {
  process().Signal(SIGCONT);
  is_stopped_ = false;
}

void ClusterNode::LoseRunDir() const {
  const ScratchDir bin;
  std::filesystem::rename(run_dir(), bin / "run");
}

std::optional<SiteStatus> ClusterNode::Status() const {
  return is_running() ? StatusAt(run_dir()) : std::nullopt;
}

Finished ClusterNode::Mapctl(std::vector<std::string> arguments) const {
  return Must(Run(MapctlAt(run_dir(), std::move(arguments))));
}

std::string ClusterNode::Log() const { return ReadLog(folder_ / "mapperd.log"); }

Snapshot ClusterNode::OpenSnapshot() const {
  mapc_snapshot* snapshot = nullptr;
  mapc_snapshot_open(run_dir().c_str(), &snapshot);
  return {snapshot, mapc_snapshot_close};
}

Epoch ClusterNode::ServedEpoch() const {
  mapc_info info{};
  mapc_snapshot_info(OpenSnapshot().get(), &info, sizeof info);
  return Epoch{info.epoch};
}

}  // namespace mapperd::test
