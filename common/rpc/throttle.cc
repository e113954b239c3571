#include "common/rpc/throttle.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kChunk = 64 << 10;
constexpr std::chrono::nanoseconds kTimePerByte =
    std::chrono::nanoseconds(1s) / Throttle::kBytesPerSecond;
// A user who has less than this left is not heard until a pause has passed.
constexpr std::int64_t kLeastAllowance = 1024;
constexpr std::chrono::milliseconds kPause = 50ms;

// Returns how many bytes it has moved, or nothing if either end is closed. What `to` does not take
// stays in `from`, so there is no buffer to keep.
std::optional<std::int64_t> Move(const Descriptor& from, const Descriptor& to, std::int64_t most,
                                 bool& full) {
  std::array<char, kChunk> bytes;
  const ssize_t seen = recv(from.get(), bytes.data(), std::min(most, kChunk), MSG_PEEK);
  if (seen < 0 && errno == EAGAIN) return 0;
  if (seen <= 0) return std::nullopt;
  const ssize_t sent = send(to.get(), bytes.data(), seen, MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return std::nullopt;
  full = sent < seen;
  if (sent <= 0) return 0;
  return recv(from.get(), bytes.data(), sent, 0) == sent ? std::optional(sent) : std::nullopt;
}

pollfd Await(const Descriptor& socket, bool read, bool write) {
  return {socket.get(), static_cast<short>((read ? POLLIN : 0) | (write ? POLLOUT : 0))};
}

}  // namespace

Throttle::~Throttle() {
  thread_.request_stop();
  eventfd_write(wake_.get(), 1);
}

Descriptor Throttle::Wrap(Descriptor client, uid_t user) {
  const std::lock_guard lock(mutex_);
  if (!wake_) wake_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  std::array<int, 2> ends{};
  if (!wake_ ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
    return Descriptor();
  }
  arrived_.push_back({std::move(client), Descriptor(ends[0]), user});
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Throttle::Run, this));
  eventfd_write(wake_.get(), 1);
  return Descriptor(ends[1]);
}

void Throttle::Run(const std::stop_token& stop) {
  std::list<Connection> connections;
  while (!stop.stop_requested()) {
    {
      const std::lock_guard lock(mutex_);
      connections.splice(connections.end(), arrived_);
    }
    std::erase_if(rested_at_, [now = Clock::now()](const auto& user) { return user.second < now; });
    std::vector<pollfd> sockets = {Await(wake_, true, false)};
    bool pausing = false;
    for (const Connection& one : connections) {
      const bool heard = Allowance(one.user) >= kLeastAllowance;
      pausing |= !heard;
      sockets.push_back(Await(one.client, heard && !one.server_full, one.client_full));
      sockets.push_back(Await(one.server, !one.client_full, one.server_full));
    }
    poll(sockets.data(), sockets.size(), pausing ? kPause.count() : -1);
    if (eventfd_t count = 0; sockets[0].revents != 0) eventfd_read(wake_.get(), &count);
    const pollfd* pair = sockets.data() + 1;
    for (auto one = connections.begin(); one != connections.end(); pair += 2) {
      one = Carry(*one, pair[0].revents, pair[1].revents) ? std::next(one) : connections.erase(one);
    }
    CloseTalkers(connections);
  }
}

bool Throttle::Carry(Connection& connection, short client_events, short server_events) {
  auto& [client, server, user, sent, client_full, server_full] = connection;
  if ((client_events & POLLOUT) != 0) client_full = false;
  if ((server_events & POLLOUT) != 0) server_full = false;
  // A server's last words are passed on, unless the client has stopped reading.
  const bool server_gone = (server_events & (POLLHUP | POLLERR)) != 0;
  if ((client_events & (POLLHUP | POLLERR)) != 0 || (server_gone && client_full)) return false;
  if ((server_events & POLLIN) != 0 && !Move(server, client, kChunk, client_full)) return false;
  if (server_gone || (client_events & POLLIN) == 0 || Allowance(user) <= 0) return true;
  const std::optional<std::int64_t> moved = Move(client, server, Allowance(user), server_full);
  if (!moved) return false;
  sent += *moved;
  Charge(user, *moved);
  return true;
}

void Throttle::CloseTalkers(std::list<Connection>& connections) const {
  std::map<uid_t, std::int64_t> sums;
  for (const Connection& one : connections) sums[one.user] += one.sent;
  for (const auto& user : sums) {
    if (user.second <= most_bytes_) continue;
    connections.erase(std::ranges::max_element(connections, {}, [&](const Connection& one) {
      return one.user == user.first ? one.sent : 0;
    }));
  }
}

std::int64_t Throttle::Allowance(uid_t user) const {
  const auto rested = rested_at_.find(user);
  if (rested == rested_at_.end()) return kBytesPerSecond;
  return kBytesPerSecond -
         std::max<std::int64_t>((rested->second - Clock::now()) / kTimePerByte, 0);
}

void Throttle::Charge(uid_t user, std::int64_t bytes) {
  rested_at_[user] = std::max(rested_at_[user], Clock::now()) + bytes * kTimePerByte;
}

}  // namespace mapperd
