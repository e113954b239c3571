#include "tools/sim/etcd.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "tools/sim/logs.h"

namespace mapperd::test {
namespace {

// An address of this process's own. Connections come from 127.0.0.1, so none takes the port of a
// member that is down for a while.
std::string OwnLoopback() {
  const pid_t pid = getpid();
  return fmt::format("127.{}.{}.{}", 64 + (pid >> 16), (pid >> 8) & 255, pid & 255);
}

// The port stays taken for as long as `held` is.
absl::StatusOr<int> FreePort(const std::string& host, std::vector<Descriptor>& held) {
  const int fd = held.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {inet_addr(host.c_str())}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(fd, generic, size) != 0 || getsockname(fd, generic, &size) != 0) {
    return FileError("find a port on", host);
  }
  return ntohs(address.sin_port);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Etcd>> Etcd::Start(const std::filesystem::path& folder,
                                                  Credentials& credentials,
                                                  const EtcdOptions& options) {
  std::filesystem::create_directories(folder);
  std::unique_ptr<Etcd> etcd(new Etcd);
  std::vector<Descriptor> held;
  std::vector<std::string> peers;
  for (const auto& [given, prefix] : options.members) {
    const std::string host = given.empty() ? OwnLoopback() : given;
    const absl::StatusOr<int> port = given.empty() ? FreePort(host, held) : 2379;
    const absl::StatusOr<int> peer_port = given.empty() ? FreePort(host, held) : 2380;
    if (!port.ok() || !peer_port.ok()) return (port.ok() ? peer_port : port).status();
    const std::string in_url = absl::StrContains(host, ':') ? "[" + host + "]" : host;
    const std::string name = fmt::format("etcd{}", peers.size());
    const std::string peer = fmt::format("https://{}:{}", in_url, *peer_port);
    peers.push_back(fmt::format("{}={}", name, peer));

    Member& member = etcd->members_.emplace_back();
    member.address = fmt::format("{}:{}", in_url, *port);
    member.command = {.argv = prefix, .log = folder / (name + ".log")};
    std::vector<std::string>& argv = member.command.argv;
    argv.insert(argv.end(),
                {"etcd", "--name=" + name, "--data-dir=" + (folder / name).string(),
                 "--listen-client-urls=https://" + member.address,
                 "--advertise-client-urls=https://" + member.address, "--listen-peer-urls=" + peer,
                 "--initial-advertise-peer-urls=" + peer, "--heartbeat-interval=50",
                 "--election-timeout=500", "--pre-vote", "--enable-grpc-gateway=false"});
    std::ranges::copy(credentials.EtcdMember(host).Flags(), std::back_inserter(argv));
    std::ranges::copy(options.flags, std::back_inserter(argv));
  }
  held.clear();
  absl::Status status;
  for (std::size_t i = 0; i < peers.size() && status.ok(); ++i) {
    etcd->members_[i].command.argv.push_back("--initial-cluster=" + absl::StrJoin(peers, ","));
    status = etcd->Restart(i);
  }
  for (std::size_t i = 0; i < peers.size() && status.ok(); ++i) status = etcd->AwaitServing(i);
  if (!status.ok()) return status;
  return etcd;
}

std::vector<std::string> Etcd::addresses() const {
  std::vector<std::string> all;
  all.reserve(members_.size());
  for (const Member& member : members_) all.push_back(member.address);
  return all;
}

// Read from the logs, which can be reached whatever namespace a member is in.
std::size_t Etcd::Leader() const {
  constexpr std::string_view kWon = "became leader at term ";
  std::pair<std::uint64_t, std::size_t> last;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const std::string log = ReadLog(members_[i].command.log);
    if (const std::size_t at = log.rfind(kWon); at != std::string::npos) {
      last = std::max(last, {std::strtoull(&log[at + kWon.size()], nullptr, 10), i});
    }
  }
  return last.second;
}

void Etcd::Kill(std::size_t member) { members_[member].process.reset(); }

void Etcd::Stop(std::size_t member) {
  Process& process = members_[member].process.value();
  process.Signal(SIGSTOP);
  siginfo_t stopped{};
  waitid(P_PID, process.pid(), &stopped, WSTOPPED | WEXITED | WNOWAIT);
}

void Etcd::Continue(std::size_t member) { members_[member].process.value().Signal(SIGCONT); }

absl::Status Etcd::Restart(std::size_t member) {
  Kill(member);
  Member& it = members_[member];
  it.log_start = ReadLog(it.command.log).size();
  absl::StatusOr<Process> process = Process::Start(it.command);
  if (!process.ok()) return process.status();
  it.process = *std::move(process);
  return absl::OkStatus();
}

absl::Status Etcd::AwaitServing(std::size_t member) {
  Member& it = members_[member];
  const auto said = [&] { return ReadLog(it.command.log).substr(it.log_start); };
  const auto serves = [&] { return absl::StrContains(said(), "serving client requests on"); };
  if (WaitUntil([&] { return serves() || !it.process.value().Running(); }) && serves()) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(fmt::format("etcd at {} did not start:\n{}", it.address, said()));
}

}  // namespace mapperd::test
