#include "common/requests/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "common/base/descriptor.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

// A peer must not be able to fill a job's memory.
constexpr std::size_t kMaxTableBytes = 128 << 20;
constexpr std::size_t kMaxCauseBytes = 1024;

[[noreturn]] void Throw(int error) { throw std::system_error(error, std::generic_category()); }

std::chrono::milliseconds TimeUntil(steady_clock::time_point deadline) {
  return std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now());
}

Reply Receive(int fd, steady_clock::time_point deadline) {
  std::string received;
  std::array<char, 8192> buffer;
  while (received.size() <= kMaxReplyBytes + buffer.size()) {
    const ssize_t got = read(fd, buffer.data(), buffer.size());
    if (got > 0) {
      if (auto reply = DecodeReply(received.append(buffer.data(), got))) return *std::move(reply);
      continue;
    }
    if (got == 0 || (errno != EAGAIN && errno != EINTR)) return DaemonBusy();
    const std::chrono::milliseconds left = TimeUntil(deadline);
    if (left <= 0ms) return {Code::kUnavailable, "the daemon did not answer in time"};
    pollfd readable{.fd = fd, .events = POLLIN};
    poll(&readable, 1, static_cast<int>(left.count()));
  }
  Throw(EMSGSIZE);
}

// Connects the new socket `fd`, sends the request and waits for the reply.
Reply Exchange(int fd, const std::string& path, const std::string& request,
               steady_clock::time_point deadline) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) Throw(ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == EAGAIN) return DaemonBusy();
    if (errno != ENOENT && errno != ECONNREFUSED && errno != ENOTDIR) Throw(errno);
    return {Code::kUnavailable, "no daemon answers at " + path};
  }
  // A request fits in the socket's buffer, so this fails only if the daemon had no room for the
  // connection and has closed it.
  if (send(fd, request.data(), request.size(), MSG_NOSIGNAL) < 0) return DaemonBusy();
  shutdown(fd, SHUT_WR);
  return Receive(fd, deadline);
}

Reply MalformedHosts(const std::string& cluster) {
  return {Code::kMalformedReply, "the hosts of cluster " + cluster + " are malformed, or too many"};
}

std::size_t MemoryOf(const HostTable::Host& host) {
  std::size_t bytes = sizeof(host) + host.name.size();
  for (const auto& port : host.ports) bytes += sizeof(port) + port.device.size();
  for (const auto& address : host.addresses) bytes += sizeof(address) + address.interface.size();
  return bytes;
}

}  // namespace

Reply AskDaemon(const std::filesystem::path& run_dir, const Request& request,
                std::chrono::milliseconds timeout,
                const std::function<void(Reply&)>& before_close) {
  const std::string bytes = Encode(request);
  if (bytes.size() > kMaxRequestBytes) return RequestTooLong();
  const steady_clock::time_point deadline = steady_clock::now() + timeout;
  for (auto pause = 5ms;; pause = std::min(2 * pause, 250ms)) {
    const Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!connection) Throw(errno);
    Reply reply = Exchange(connection.get(), run_dir / kSocket, bytes, deadline);
    if (before_close && reply.ok()) before_close(reply);
    if (reply.code != Code::kBusy || steady_clock::now() + pause >= deadline) return reply;
    std::this_thread::sleep_for(pause);
  }
}

PeerQuery::PeerQuery(std::filesystem::path run_dir, int timeout_ms)
    : run_dir_(std::move(run_dir)),
      deadline_(steady_clock::now() +
                (timeout_ms < 0 ? kReplyTimeout : std::chrono::milliseconds(timeout_ms))) {}

Reply PeerQuery::Ask(const Request& request) const {
  return AskDaemon(run_dir_, request, TimeUntil(deadline_));
}

Reply PeerQuery::ListPeers(std::vector<ListedPeer>& peers) const {
  Reply reply = Ask({Kind::kPeers});
  if (!reply.ok()) return reply;
  for (Unpacker all(reply.body); all.has_more();) {
    const std::string bytes = all.Text();
    Unpacker from(bytes);
    peers.push_back({from.Text(), from.Text()});
    if (!from.ok()) return {Code::kMalformedReply, "the list of peers cannot be read"};
  }
  return {};
}

Reply PeerQuery::FetchPage(const std::string& cluster, std::uint32_t first, HostPage& page) const {
  if (cluster.empty() || cluster.size() > kMaxLabelBytes) {
    return {Code::kUnknownCluster, "no such cluster is among this site's peers"};
  }
  const Reply reply = Ask({Kind::kHosts, cluster, Packer().Number(first).Take()});
  if (reply.code == Code::kBusy) return {Code::kLimit, reply.body};
  if (reply.code == Code::kUnavailable && steady_clock::now() >= deadline_) {
    return {Code::kPeerDown, "no answer from cluster " + cluster + " came in time"};
  }
  if (!reply.ok()) return {reply.code, reply.body.substr(0, kMaxCauseBytes)};
  std::optional<HostPage> read = ReadPage(reply.body);
  if (!read) return MalformedHosts(cluster);
  page = *std::move(read);
  return {};
}

Reply PeerQuery::FetchHosts(const std::string& cluster, HostTable& table) const {
  table = {cluster};
  for (std::size_t bytes = 0; steady_clock::now() < deadline_;) {
    HostPage page;
    if (Reply fetched = FetchPage(cluster, table.hosts.size(), page); !fetched.ok()) return fetched;
    if (std::exchange(table.epoch, page.epoch) != page.epoch && !table.hosts.empty()) {
      table.hosts.clear();  // The hosts' indexes may have shifted.
      bytes = 0;
      continue;
    }
    for (HostTable::Host& host : page.hosts) {
      bytes += MemoryOf(host);
      table.hosts.push_back(std::move(host));
    }
    if (table.hosts.size() == page.total) return {};
    if (page.hosts.empty() || table.hosts.size() > page.total || bytes > kMaxTableBytes) {
      return MalformedHosts(cluster);
    }
  }
  return {Code::kPeerDown, "the hosts of cluster " + cluster + " did not all come in time"};
}

}  // namespace mapperd::requests
