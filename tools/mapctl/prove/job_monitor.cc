#include "tools/mapctl/prove/job_monitor.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "common/base/random.h"
#include "fmt/core.h"
#include "tools/mapctl/prove/notice.h"

namespace mapperd::prove {
namespace {

using namespace std::chrono_literals;

// Scans of /proc are frequent at first, for short jobs, and then thin out. Around a rank they may
// use 0.2% of a core plus kCpuAdvance, however much there is to read.
constexpr auto kFirstPause = 10ms;
constexpr auto kMaxPause = 2s;
constexpr int kTimePerCpuTime = 500;
constexpr auto kCpuAdvance = 30ms;

// How long to wait for final counts. The kernel frees and announces closed sockets from a work
// queue.
constexpr auto kFinalCountTimeout = 1s;

void Await(std::initializer_list<int> fds, Clock::time_point deadline) {
  std::vector<pollfd> polled;
  for (const int fd : fds) polled.push_back({.fd = fd, .events = POLLIN});
  const auto left = std::min<Clock::duration>(deadline - Clock::now(), 1h);
  poll(polled.data(), polled.size(),
       std::max<int>(0, std::chrono::ceil<std::chrono::milliseconds>(left).count()));
}

bool IsReadable(int fd) {
  pollfd polled{.fd = fd, .events = POLLIN};
  return poll(&polled, 1, 0) > 0;
}

std::chrono::nanoseconds CpuTime() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace

template <typename T>
T JobMonitor::ValueOrGap(absl::StatusOr<T> result, const char* what) {
  if (result.ok()) return *std::move(result);
  evidence_.gaps.insert(
      fmt::format("cannot list {}: {}", what, std::string(result.status().message())));
  return {};
}

JobMonitor::JobMonitor()
    : evidence_{.host = HostName()},
      first_ports_(ReadPorts()),
      first_interfaces_(ValueOrGap(ReadInterfaces(), "interfaces")),
      pause_(kFirstPause),
      next_scan_(Clock::now() + kFirstPause) {}

void JobMonitor::UseInterfaceCounters(const std::string& why) {
  needs_interfaces_ = true;
  evidence_.notes.insert("interface counters are used: " + why);
}

void JobMonitor::Join(const std::set<Pid>& processes) {
  evidence_.began_late = true;
  processes_ = processes;
  const ProcessScan scan = ScanProcesses();
  std::set<Inode> outside;
  for (const Pid pid : AllProcesses()) {
    if (processes_.contains(pid)) continue;
    // A child that the job has forked since the scan still belongs to the job.
    if (const auto facts = FactsOf(pid); !facts || processes_.contains(facts->parent)) continue;
    outside.merge(OpenFilesOf(pid).value_or(OpenFiles{}).sockets);
  }
  for (const Socket& socket : ValueOrGap(ReadTcpSockets(), "sockets")) {
    const auto holder = scan.sockets.find(socket.inode);
    if (holder == scan.sockets.end()) continue;
    // A socket that another user created may also be held by a process that we cannot see.
    tracker_.Inherit(socket, holder->second.age,
                     outside.contains(socket.inode) || socket.user != holder->second.user);
    known_.insert(socket.inode);
  }
  Scan();
}

std::string JobMonitor::Expect() {
  const OpenFiles inherited = OpenFilesOf(Pid{getpid()}).value_or(OpenFiles{});
  for (const Socket& socket : ValueOrGap(ReadTcpSockets(), "sockets")) {
    if (inherited.sockets.contains(socket.inode)) tracker_.Inherit(socket, 0ms, true);
  }
  known_ = inherited.sockets;

  name_ = "mapctl-" + RandomHex(32);
  sockaddr_un address{.sun_family = AF_UNIX};
  name_.copy(address.sun_path + 1, name_.size());
  notices_ = Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (setsockopt(notices_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      bind(notices_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    evidence_.gaps.insert(fmt::format("cannot listen to the job: {}", std::strerror(errno)));
  }
  return name_;
}

// True for a rank that a monitored script has launched, since each rank gets its own monitor.
bool JobMonitor::HasOtherMonitor(Pid pid) const {
  const auto environment = EnvironmentOf(pid);
  const auto found = environment.find(MAPCTL_WITNESS);
  return found != environment.end() && found->second != name_;
}

JobMonitor::ProcessScan JobMonitor::ScanProcesses() {
  ProcessScan scan;
  std::set<Pid> alive;
  std::set<Pid> hidden;
  for (const Pid pid : WithDescendants(processes_)) {
    const std::optional<OpenFiles> files = OpenFilesOf(pid);
    const std::optional<ProcessFacts> facts = FactsOf(pid);
    if (!facts || (notices_ && HasOtherMonitor(pid))) continue;
    if (IsInOtherNamespace(pid, "net")) {
      // With its own host name too, it is another host.
      if (IsInOtherNamespace(pid, "uts")) continue;
      UseInterfaceCounters("a process has a network namespace of its own");
    }
    alive.insert(pid);
    if (!files) {
      // Only if it is hidden in two scans, since every process is hidden for a moment during exec.
      if (hidden_.contains(pid)) UseInterfaceCounters("a process may not be inspected");
      hidden.insert(pid);
      continue;
    }
    scan.has_verbs = scan.has_verbs || files->has_verbs;
    for (const Inode inode : files->sockets) {
      ProcessFacts& oldest = scan.sockets.try_emplace(inode, *facts).first->second;
      if (facts->age > oldest.age) oldest = *facts;
    }
  }
  processes_ = std::move(alive);
  hidden_ = std::move(hidden);
  return scan;
}

void JobMonitor::Scan() {
  const auto start = CpuTime();
  const ProcessScan scan = ScanProcesses();
  // A socket that is neither TCP nor UDP, or is not yet connected, stays unknown.
  if (std::ranges::any_of(scan.sockets, [&](auto& held) { return !known_.contains(held.first); })) {
    // Marks a socket of the job as known, and returns true if it was unknown.
    const auto discover = [&](const Socket& socket) {
      return scan.sockets.contains(socket.inode) && known_.insert(socket.inode).second;
    };
    for (const Socket& socket : ValueOrGap(ReadTcpSockets(), "sockets")) {
      if (discover(socket)) tracker_.Find(socket);
    }
    for (const Socket& socket : ValueOrGap(ReadUdpSockets(), "sockets")) {
      if (discover(socket)) UseInterfaceCounters("the job uses UDP");
    }
  }
  if (scan.has_verbs) ScanQueuePairs();
  pause_ = std::min<Clock::duration>(pause_ * 3 / 2, kMaxPause);
  cost_ += CpuTime() - start;
  next_scan_ = Clock::now() + pause_;
  if (notices_) next_scan_ = std::max(next_scan_, began_ + (cost_ - kCpuAdvance) * kTimePerCpuTime);
}

void JobMonitor::ScanQueuePairs() {
  for (const auto& [port, owners] : ValueOrGap(ReadQueuePairOwners(), "queue pairs")) {
    for (const Pid owner : owners) {
      if (processes_.contains(owner)) evidence_.ports[port].ours.insert(owner);
      owners_[port].insert(owner);
    }
  }
}

void JobMonitor::TakeNotices() {
  while (notices_) {
    mapctl_notice notice{};
    iovec data{&notice, sizeof notice};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    if (recvmsg(notices_.get(), &message, 0) < 0) return;
    ucred sender{};
    std::memcpy(&sender, CMSG_DATA(reinterpret_cast<cmsghdr*>(control.data())), sizeof sender);
    if (sender.uid != getuid()) continue;  // Anybody can write to an abstract socket.
    processes_.insert(Pid{sender.pid});
    const std::string name(notice.name, strnlen(notice.name, sizeof notice.name));
    // mapperd-rank is always preloaded, which says nothing about the program that it executes.
    if (notice.kind == MAPCTL_NOTICE_PROGRAM && name != "mapperd-rank") programs_.insert(name);
    if (notice.kind == MAPCTL_NOTICE_TCP) tracker_.Announce(Cookie{notice.number});
    if (notice.kind == MAPCTL_NOTICE_UDP) UseInterfaceCounters("the job uses UDP");
    if (notice.kind == MAPCTL_NOTICE_QUEUE_PAIR) {
      PortUse& port = evidence_.ports[fmt::format("{}:{}", name, notice.number)];
      if (port.ours.insert(Pid{sender.pid}).second) ScanQueuePairs();  // Find its other users.
    }
  }
}

void JobMonitor::TakeEvents() {
  // A socket is announced before it closes. Taking the closed sockets first and the notices second
  // means that every closed socket's notice has been seen.
  const std::vector<Socket> closed = closed_sockets_.Take();
  TakeNotices();
  for (const Socket& socket : closed) tracker_.Update(socket, true);
}

void JobMonitor::Watch(const std::set<Pid>& roots, Clock::time_point deadline, int wake) {
  processes_.insert(roots.begin(), roots.end());
  while (Clock::now() < deadline && !IsReadable(wake)) {
    Await({closed_sockets_.fd(), notices_.get(), wake}, std::min(deadline, next_scan_));
    TakeEvents();
    if (Clock::now() >= next_scan_) Scan();
  }
}

void JobMonitor::AwaitFinalCounts() {
  TakeEvents();
  if (!tracker_.HasOpen()) return;
  tracker_.MarkOpenStale();
  for (const auto deadline = Clock::now() + kFinalCountTimeout; Clock::now() < deadline;) {
    for (const Socket& socket : ValueOrGap(ReadTcpSockets(), "sockets"))
      tracker_.Update(socket, false);
    if (!tracker_.HasLost()) return;
    Await({closed_sockets_.fd()}, deadline);
    TakeEvents();
  }
  if (tracker_.HasLost()) UseInterfaceCounters("the last count of a socket was lost");
}

void JobMonitor::ReportSockets(const Interfaces& interfaces) {
  Netlink routes(NETLINK_ROUTE);
  const auto network = [&](const Flow& flow) -> std::optional<Network> {
    const auto interface = interfaces.find(RouteOf(routes, flow).value_or(0));
    if (interface == interfaces.end()) {
      UseInterfaceCounters("the route of a socket is gone");
    } else if (!interface->second.is_loopback) {
      return interface->second.network;
    }
    return std::nullopt;
  };
  tracker_.Report(network, evidence_);
}

void JobMonitor::ReportCounters(const Interfaces& interfaces) {
  const std::map<std::string, RdmaPort> last_ports = ReadPorts();
  const bool has_infiniband = std::ranges::any_of(last_ports, [](const auto& entry) {
    return !entry.second.is_soft && !entry.second.is_ethernet;
  });
  for (auto& [name, port] : evidence_.ports) {
    const auto first = first_ports_.find(name);
    const auto last = last_ports.find(name);
    if (first == first_ports_.end() || last == last_ports.end()) {
      evidence_.gaps.insert(fmt::format("{} has no counter of what it sends", name));
    } else if (last->second.sent < first->second.sent) {
      evidence_.gaps.insert(fmt::format("the counters of {} were reset", name));
    } else {
      if (last->second.is_ethernet && has_infiniband && last->second.sent > first->second.sent) {
        evidence_.gaps.insert(fmt::format("{} is RDMA over Ethernet, beside InfiniBand", name));
      }
      port.is_soft = last->second.is_soft;
      port.sent = {first->second.sent, last->second.sent};
      for (const auto& [index, interface] : interfaces) {
        if (!last->second.Overlaps(interface)) continue;
        port.ip_bytes.first += first_interfaces_[index].sent_bytes;
        port.ip_bytes.last += interface.sent_bytes;
        port.ip_packets.first += first_interfaces_[index].sent_packets;
        port.ip_packets.last += interface.sent_packets;
      }
    }
    std::ranges::set_difference(owners_[name], port.ours,
                                std::inserter(port.others, port.others.end()));
  }
  if (!needs_interfaces_) return;
  for (const auto& [index, interface] : interfaces) {
    if (interface.is_loopback || interface.repeats_another) continue;
    evidence_.interfaces[interface.name] = {
        interface.network, {first_interfaces_[index].sent_bytes, interface.sent_bytes}};
  }
}

Evidence JobMonitor::Finish() {
  Scan();
  if (!evidence_.ports.empty()) ScanQueuePairs();
  AwaitFinalCounts();
  if (notices_ && (programs_.empty() || tracker_.HasUnannounced())) {
    UseInterfaceCounters("a program does not announce its sockets");
  }
  const Interfaces interfaces = ValueOrGap(ReadInterfaces(), "interfaces");
  ReportSockets(interfaces);
  ReportCounters(interfaces);
  return evidence_;
}

Evidence WatchRunning(const std::set<Pid>& processes, std::chrono::milliseconds time) {
  JobMonitor monitor;
  monitor.Join(processes);
  monitor.Watch({}, Clock::now() + time);
  return monitor.Finish();
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace mapperd::prove
