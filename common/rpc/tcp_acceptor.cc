#include "common/rpc/tcp_acceptor.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_replace.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Linux gives the interface of a link-local address by name, and gRPC by number.
std::string WithoutZone(const std::string& host) {
  const std::size_t zone = host.find('%');
  return zone == host.npos ? host : host.substr(0, zone) + ']';
}

bool IsSame(const Remote& a, const Remote& b) {
  return a.port == b.port && WithoutZone(a.host) == WithoutZone(b.host);
}

// `name` is getpeername or getsockname.
Remote EndOf(const Descriptor& socket, decltype(getpeername) name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  name(socket.get(), address, &size);
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string text = host.data();
  // An IPv4 address may come as "::ffff:10.0.0.1".
  const bool is_ipv4 = storage.ss_family == AF_INET ||
                       IN6_IS_ADDR_V4MAPPED(&reinterpret_cast<sockaddr_in6*>(address)->sin6_addr);
  return {is_ipv4 ? text.substr(text.rfind(':') + 1) : '[' + text + ']', port.data()};
}

bool Set(const Descriptor& socket, int level, int option, int value) {
  return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

// Accepted sockets inherit these. The kernel's keepalive finds a dead peer without waking us.
bool Configure(const Descriptor& socket, int family) {
  return (family != AF_INET6 || Set(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
         Set(socket, SOL_SOCKET, SO_REUSEADDR, 1) && Set(socket, IPPROTO_TCP, TCP_NODELAY, 1) &&
         Set(socket, SOL_SOCKET, SO_KEEPALIVE, 1) && Set(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60) &&
         Set(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10) &&
         Set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, Gate::kLongestStall.count());
}

absl::StatusOr<Descriptor> Listen(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  if (colon == address.npos) {
    return absl::InvalidArgumentError(fmt::format("cannot listen on {}: it has no port", address));
  }
  std::string host = absl::StrReplaceAll(address.substr(0, colon), {{"[", ""}, {"]", ""}});
  if (host.empty()) host = "::";
  const addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), &address[colon + 1], &wanted, &found)) {
    return absl::InvalidArgumentError(
        fmt::format("cannot listen on {}: {}", address, gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  Descriptor socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Many clusters boot with IPv6 turned off.
  if (!socket && errno == EAFNOSUPPORT && host == "::") {
    return Listen("0.0.0.0" + address.substr(colon));
  }
  if (!socket || !Configure(socket, found->ai_family) ||
      bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    return FileError("listen on", address);
  }
  return socket;
}

int MillisecondsUntil(Clock::time_point moment) {
  if (moment == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(moment - Clock::now());
  return std::max<int>(left.count(), 0);
}

}  // namespace

Remote Remote::FromUri(std::string_view uri) {
  const std::string text = absl::StrReplaceAll(std::string(uri.substr(uri.find(':') + 1)),
                                               {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}});
  const std::size_t colon = text.rfind(':');
  return {text.substr(0, colon), text.substr(colon + 1)};
}

absl::StatusOr<std::unique_ptr<Gate>> Gate::Open(const std::string& address, Taker take) {
  auto socket = Listen(address);
  if (!socket.ok()) return socket.status();
  Descriptor bell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!bell) return FileError("listen on", address);
  return std::unique_ptr<Gate>(new Gate(*std::move(socket), std::move(bell), std::move(take)));
}

Gate::Gate(Descriptor socket, Descriptor bell, Taker take)
    : socket_(std::move(socket)),
      bell_(std::move(bell)),
      take_(std::move(take)),
      port_(std::stoi(EndOf(socket_, getsockname).port)),
      thread_(std::bind_front(&Gate::Run, this)) {}

Gate::~Gate() {
  thread_.request_stop();
  Ring();
  thread_.join();
  EndIf([](const Connection&) { return true; });
}

std::optional<Gate::Ticket> Gate::Keep(const Remote& remote) {
  const std::lock_guard lock(mutex_);
  for (auto& [ticket, connection] : connections_) {
    if (connection.was_kept || !IsSame(connection.remote, remote)) continue;
    connection.was_kept = true;
    connection.ends_at = connection.gives_way_at = kNever;
    Ring();
    return ticket;
  }
  return std::nullopt;
}

void Gate::Dismiss(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  const auto found = connections_.find(ticket);
  if (found == connections_.end() || found->second.ends_at != kNever) return;
  found->second.ends_at = found->second.gives_way_at = Clock::now() + kTimeToLeave;
  Ring();
}

void Gate::Ring() { eventfd_write(bell_.get(), 1); }

void Gate::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const Connection* in_the_way = GuestInTheWay();
    const auto open_at = in_the_way ? std::max(resume_at_, in_the_way->gives_way_at) : resume_at_;
    const bool is_open = open_at <= Clock::now();
    Clock::time_point wake_at = is_open ? kNever : open_at;
    std::vector<pollfd> watched = {{is_open ? socket_.get() : -1, POLLIN}, {bell_.get(), POLLIN}};
    for (const auto& [ticket, connection] : connections_) {
      // Asks for nothing, and so hears only that it has broken or that gRPC has shut it down.
      watched.push_back({connection.socket.get(), 0});
      wake_at = std::min(wake_at, connection.ends_at);
    }
    lock.unlock();
    if (poll(watched.data(), watched.size(), MillisecondsUntil(wake_at)) < 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    if (eventfd_t rings = 0; watched[1].revents) eventfd_read(bell_.get(), &rings);
    lock.lock();
    EndIf([&, now = Clock::now()](const Connection& connection) {
      return connection.ends_at <= now ||
             std::ranges::find(watched, connection.socket.get(), &pollfd::fd)->revents != 0;
    });
    lock.unlock();
    if (watched[0].revents) Accept();
  }
}

void Gate::Accept() {
  // The second descriptor is taken first, so that a lack of them costs nobody their connection.
  Descriptor ours(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0));
  Descriptor theirs(ours ? accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)
                         : -1);
  if (!theirs || dup3(theirs.get(), ours.get(), O_CLOEXEC) < 0) {
    resume_at_ = Clock::now() + std::chrono::milliseconds(20);
    return;
  }
  const Remote remote = EndOf(ours, getpeername);
  const Clock::time_point now = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    EndIf([guest = GuestInTheWay()](const Connection& old) { return &old == guest; });
    connections_.emplace(Ticket{++last_ticket_},
                         Connection{.socket = std::move(ours),
                                    .remote = remote,
                                    .ends_at = now + kLongestVisit,
                                    .gives_way_at = now + kVisitWhileOthersWait});
  }
  take_(std::move(theirs));
}

void Gate::EndIf(const std::function<bool(const Connection&)>& condition) {
  std::erase_if(connections_, [&](const auto& entry) {
    if (!condition(entry.second)) return false;
    shutdown(entry.second.socket.get(), SHUT_RDWR);  // At which gRPC closes its descriptor.
    return true;
  });
}

const Gate::Connection* Gate::GuestInTheWay() const {
  const Connection* first = nullptr;
  int guests = 0;
  for (const auto& [ticket, connection] : connections_) {
    if (connection.ends_at == kNever) continue;
    ++guests;
    if (!first || connection.gives_way_at < first->gives_way_at) first = &connection;
  }
  return guests >= kMostGuests ? first : nullptr;
}

}  // namespace mapperd
