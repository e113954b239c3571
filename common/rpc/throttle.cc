#include "common/rpc/throttle.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kCopyBytes = 64 << 10;
constexpr std::chrono::nanoseconds kTimePerByte =
    std::chrono::nanoseconds(1s) / Throttle::kBytesPerSecond;
// A user whose allowance is below this is paused, to avoid a wake-up for every few bytes.
constexpr std::int64_t kMinAllowance = 1024;
constexpr std::chrono::milliseconds kPause = 50ms;

constexpr std::uint32_t kClosed = EPOLLHUP | EPOLLERR;

std::uint32_t Events(bool read, bool write) {
  return kClosed | (read ? EPOLLIN : EPOLL_EVENTS{}) | (write ? EPOLLOUT : EPOLL_EVENTS{});
}

bool IsClosed(const Descriptor& socket) {
  pollfd hang_up = {socket.get(), 0};
  return poll(&hang_up, 1, 0) > 0;
}

}  // namespace

Throttle::~Throttle() {
  loop_.Call([this] {
    connections_.clear();
    resume_timer_ = {};
  });
}

Descriptor Throttle::Wrap(Descriptor client, uid_t user) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
    return Descriptor();
  }
  loop_.Call([&] {
    std::erase_if(refilled_at_, [now = Clock::now()](const auto& old) { return old.second < now; });
    const auto added =
        connections_.insert(connections_.end(), {{std::move(client)}, {Descriptor(ends[0])}, user});
    added->client.watch = loop_.Watch(added->client.socket.get(), Events(true, false),
                                      std::bind_front(&Throttle::OnClientReady, this, added));
    added->server.watch = loop_.Watch(added->server.socket.get(), Events(true, false),
                                      std::bind_front(&Throttle::OnServerReady, this, added));
    if (!added->client.watch || !added->server.watch) connections_.erase(added);
  });
  return Descriptor(ends[1]);
}

// Returns the number of bytes forwarded, or nothing if either side is closed. It peeks first, so
// bytes that `to` has no room for stay in `from`, and the throttle needs no buffer.
std::optional<std::int64_t> Throttle::Forward(const Side& from, Side& to, std::int64_t max_bytes) {
  std::array<char, kCopyBytes> bytes;
  const int source = from.socket.get();
  const ssize_t peeked = recv(source, bytes.data(), std::min(max_bytes, kCopyBytes), MSG_PEEK);
  if (peeked < 0 && errno == EAGAIN) return 0;
  if (peeked <= 0) return std::nullopt;
  const ssize_t sent = send(to.socket.get(), bytes.data(), peeked, MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return std::nullopt;
  to.is_full = sent < peeked;
  if (sent <= 0) return 0;
  return recv(source, bytes.data(), sent, 0) == sent ? std::optional(sent) : std::nullopt;
}

void Throttle::OnClientReady(Iterator connection, std::uint32_t events) {
  auto& [client, server, user, bytes_from_client] = *connection;
  if (events & EPOLLOUT) client.is_full = false;
  const std::int64_t allowance = events & EPOLLIN ? Allowance(user) : 0;
  const auto forwarded = allowance > 0 ? Forward(client, server, allowance) : 0;
  // If the server has closed, OnServerReady ends the connection after the server's last bytes.
  if ((events & kClosed) || (!forwarded && !IsClosed(server.socket))) {
    connections_.erase(connection);
    return;
  }
  if (forwarded > 0) {
    bytes_from_client += *forwarded;
    refilled_at_[user] = std::max(refilled_at_[user], Clock::now()) + *forwarded * kTimePerByte;
  }
  UpdateWatches(*connection);
  if (forwarded > 0) EnforceTotal(user);
}

void Throttle::OnServerReady(Iterator connection, std::uint32_t events) {
  auto& [client, server, user, bytes_from_client] = *connection;
  if (events & EPOLLOUT) server.is_full = false;
  // The last bytes of a server that has closed are forwarded, unless the client is not reading.
  if (((events & kClosed) && client.is_full) ||
      ((events & EPOLLIN) && !Forward(server, client, kCopyBytes))) {
    connections_.erase(connection);
    return;
  }
  UpdateWatches(*connection);
}

void Throttle::UpdateWatches(Connection& connection) {
  auto& [client, server, user, bytes_from_client] = connection;
  const bool is_paused = Allowance(user) < kMinAllowance;
  client.watch.SetEvents(Events(!is_paused && !server.is_full, client.is_full));
  server.watch.SetEvents(Events(!client.is_full, server.is_full));
  if (!is_paused || resume_timer_) return;
  resume_timer_ = loop_.At(Clock::now() + kPause, [this] {
    resume_timer_ = {};
    for (Connection& each : connections_) UpdateWatches(each);
  });
}

void Throttle::EnforceTotal(uid_t user) {
  const auto bytes_of = [user](const Connection& connection) {
    return connection.user == user ? connection.bytes_from_client : 0;
  };
  std::int64_t total = 0;
  for (const Connection& connection : connections_) total += bytes_of(connection);
  if (total <= max_total_bytes_) return;
  connections_.erase(std::ranges::max_element(connections_, {}, bytes_of));
}

std::int64_t Throttle::Allowance(uid_t user) const {
  const auto refilled = refilled_at_.find(user);
  if (refilled == refilled_at_.end()) return kBytesPerSecond;
  return kBytesPerSecond -
         std::max<std::int64_t>((refilled->second - Clock::now()) / kTimePerByte, 0);
}

}  // namespace mapperd
