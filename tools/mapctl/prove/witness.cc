#include "tools/mapctl/prove/witness.h"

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

// Looks start often, for short jobs, and thin out. However much there is to read, those beside
// a rank take 0.2% of a core, and an advance on that.
constexpr auto kFirstPause = 10ms;
constexpr auto kLongestPause = 2s;
constexpr int kTimePerCpuTime = 500;
constexpr auto kCpuAdvance = 30ms;

// The kernel frees sockets, and tells of it, from a work queue.
constexpr auto kLastNews = 1s;

void Await(std::initializer_list<int> fds, Witness::Clock::time_point deadline) {
  std::vector<pollfd> polled;
  for (const int fd : fds) polled.push_back({.fd = fd, .events = POLLIN});
  const auto left = std::min<Witness::Clock::duration>(deadline - Witness::Clock::now(), 1h);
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
T Witness::Need(absl::StatusOr<T> result, const char* what) {
  if (result.ok()) return *std::move(result);
  evidence_.gaps.insert(
      fmt::format("cannot list {}: {}", what, std::string(result.status().message())));
  return {};
}

Witness::Witness()
    : evidence_{.host = HostName()},
      first_ports_(ReadPorts()),
      first_links_(Need(ReadLinks(), "interfaces")),
      pause_(kFirstPause),
      next_look_(Clock::now() + kFirstPause) {}

void Witness::FallBack(const std::string& why) {
  needs_interfaces_ = true;
  evidence_.notes.insert("interface counters are used: " + why);
}

void Witness::Join(const std::set<Pid>& processes) {
  evidence_.came_late = true;
  processes_ = processes;
  const Survey survey = SurveyProcesses();
  std::set<Inode> outside;
  for (const Pid pid : AllProcesses()) {
    if (processes_.contains(pid)) continue;
    // A child that the job has forked since the survey is no outsider.
    if (const auto facts = FactsOf(pid); !facts || processes_.contains(facts->parent)) continue;
    outside.merge(HoldingsOf(pid).value_or(Holdings{}).sockets);
  }
  for (const Socket& socket : Need(ReadTcpSockets(), "sockets")) {
    const auto holder = survey.sockets.find(socket.inode);
    if (holder == survey.sockets.end()) continue;
    // One that another user made comes from a process that we may not be able to see.
    ledger_.Inherit(socket, holder->second.age,
                    outside.contains(socket.inode) || socket.user != holder->second.user);
    known_.insert(socket.inode);
  }
  Look();
}

std::string Witness::Expect() {
  const Holdings inherited = HoldingsOf(Pid{getpid()}).value_or(Holdings{});
  for (const Socket& socket : Need(ReadTcpSockets(), "sockets")) {
    if (inherited.sockets.contains(socket.inode)) ledger_.Inherit(socket, 0ms, true);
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

// As a rank has that a watched script has launched.
bool Witness::HasOtherWitness(Pid pid) const {
  const auto environment = EnvironmentOf(pid);
  const auto found = environment.find(MAPCTL_WITNESS);
  return found != environment.end() && found->second != name_;
}

Witness::Survey Witness::SurveyProcesses() {
  Survey survey;
  std::set<Pid> alive;
  std::set<Pid> hidden;
  for (const Pid pid : WithDescendants(processes_)) {
    const std::optional<Holdings> holdings = HoldingsOf(pid);
    const std::optional<ProcessFacts> facts = FactsOf(pid);
    if (!facts || (notices_ && HasOtherWitness(pid))) continue;
    if (IsInOtherNamespace(pid, "net")) {
      if (IsInOtherNamespace(pid, "uts")) continue;  // That makes it another host.
      FallBack("a process has a network namespace of its own");
    }
    alive.insert(pid);
    if (!holdings) {
      // Only the second time: a process is also hidden for a moment in the course of an exec.
      if (hidden_.contains(pid)) FallBack("a process may not be inspected");
      hidden.insert(pid);
      continue;
    }
    survey.has_verbs = survey.has_verbs || holdings->has_verbs;
    for (const Inode inode : holdings->sockets) {
      ProcessFacts& oldest = survey.sockets.try_emplace(inode, *facts).first->second;
      if (facts->age > oldest.age) oldest = *facts;
    }
  }
  processes_ = std::move(alive);
  hidden_ = std::move(hidden);
  return survey;
}

void Witness::Look() {
  const auto start = CpuTime();
  const Survey survey = SurveyProcesses();
  // A socket that is neither TCP nor UDP, or is not yet connected, stays unknown.
  if (std::ranges::any_of(survey.sockets,
                          [&](auto& held) { return !known_.contains(held.first); })) {
    for (const Socket& socket : Need(ReadTcpSockets(), "sockets")) {
      if (survey.sockets.contains(socket.inode) && known_.insert(socket.inode).second) {
        ledger_.Find(socket);
      }
    }
    LookAtDatagrams(survey);
  }
  if (survey.has_verbs) LookAtQueuePairs();
  pause_ = std::min<Clock::duration>(pause_ * 3 / 2, kLongestPause);
  cost_ += CpuTime() - start;
  next_look_ = Clock::now() + pause_;
  if (notices_) next_look_ = std::max(next_look_, began_ + (cost_ - kCpuAdvance) * kTimePerCpuTime);
}

void Witness::LookAtDatagrams(const Survey& survey) {
  for (const Socket& socket : Need(ReadUdpSockets(), "sockets")) {
    if (survey.sockets.contains(socket.inode) && known_.insert(socket.inode).second) {
      FallBack("the job uses UDP");
    }
  }
}

void Witness::LookAtQueuePairs() {
  for (const auto& [port, owners] : Need(ReadQueuePairOwners(), "queue pairs")) {
    for (const Pid owner : owners) {
      if (processes_.contains(owner)) evidence_.ports[port].ours.insert(owner);
      owners_[port].insert(owner);
    }
  }
}

void Witness::TakeNotices() {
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
    // The hook only becomes the rank's program, of which it says nothing.
    if (notice.kind == MAPCTL_NOTICE_PROGRAM && name != "mapperd-rank") programs_.insert(name);
    if (notice.kind == MAPCTL_NOTICE_TCP) ledger_.Announce(Cookie{notice.number});
    if (notice.kind == MAPCTL_NOTICE_UDP) FallBack("the job uses UDP");
    if (notice.kind == MAPCTL_NOTICE_QUEUE_PAIR) {
      PortUse& port = evidence_.ports[fmt::format("{}:{}", name, notice.number)];
      if (port.ours.insert(Pid{sender.pid}).second) LookAtQueuePairs();  // Who else is there?
    }
  }
}

void Witness::TakeNews() {
  // A socket is announced before it closes, so in this order no closing comes too soon.
  const std::vector<Socket> closed = closings_.Take();
  TakeNotices();
  for (const Socket& socket : closed) ledger_.Update(socket, true);
}

void Witness::Watch(const std::set<Pid>& roots, Clock::time_point deadline, int wake) {
  processes_.insert(roots.begin(), roots.end());
  while (Clock::now() < deadline && !IsReadable(wake)) {
    Await({closings_.fd(), notices_.get(), wake}, std::min(deadline, next_look_));
    TakeNews();
    if (Clock::now() >= next_look_) Look();
  }
}

void Witness::Settle() {
  TakeNews();
  if (!ledger_.HasOpen()) return;
  ledger_.Doubt();
  for (const auto deadline = Clock::now() + kLastNews; Clock::now() < deadline;) {
    for (const Socket& socket : Need(ReadTcpSockets(), "sockets")) ledger_.Update(socket, false);
    if (!ledger_.HasLost()) return;
    Await({closings_.fd()}, deadline);
    TakeNews();
  }
  if (ledger_.HasLost()) FallBack("the last count of a socket was lost");
}

void Witness::ReportSockets(const Links& links) {
  Netlink routes(NETLINK_ROUTE);
  const auto network = [&](const Flow& flow) -> std::optional<Network> {
    const auto link = links.find(RouteOf(routes, flow).value_or(0));
    if (link == links.end()) {
      FallBack("the route of a socket is gone");
    } else if (!link->second.is_loopback) {
      return link->second.network;
    }
    return std::nullopt;
  };
  ledger_.Report(network, evidence_);
}

void Witness::ReportCounters(const Links& links) {
  const std::map<std::string, Port> last_ports = ReadPorts();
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
      for (const auto& [index, link] : links) {
        if (!last->second.Overlaps(link)) continue;
        port.ip_bytes.first += first_links_[index].sent_bytes;
        port.ip_bytes.last += link.sent_bytes;
        port.ip_packets.first += first_links_[index].sent_packets;
        port.ip_packets.last += link.sent_packets;
      }
    }
    std::ranges::set_difference(owners_[name], port.ours,
                                std::inserter(port.others, port.others.end()));
  }
  if (!needs_interfaces_) return;
  for (const auto& [index, link] : links) {
    if (link.is_loopback || link.repeats_another) continue;
    evidence_.interfaces[link.name] = {link.network,
                                       {first_links_[index].sent_bytes, link.sent_bytes}};
  }
}

Evidence Witness::Finish() {
  Look();
  if (!evidence_.ports.empty()) LookAtQueuePairs();
  Settle();
  if (notices_ && (programs_.empty() || ledger_.HasUnannounced())) {
    FallBack("a program does not announce its sockets");
  }
  const Links links = Need(ReadLinks(), "interfaces");
  ReportSockets(links);
  ReportCounters(links);
  return evidence_;
}

Evidence WatchRunning(const std::set<Pid>& processes, std::chrono::milliseconds time) {
  Witness witness;
  witness.Join(processes);
  witness.Watch({}, Witness::Clock::now() + time);
  return witness.Finish();
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace mapperd::prove
