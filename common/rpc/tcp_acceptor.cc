#include "common/rpc/tcp_acceptor.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_replace.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Linux identifies the interface of a link-local address by name, but gRPC does so by number.
std::string WithoutZone(const std::string& host) {
  const std::size_t zone = host.find('%');
  return zone == host.npos ? host : host.substr(0, zone) + ']';
}

bool IsSame(const TcpAddress& a, const TcpAddress& b) {
  return a.port == b.port && WithoutZone(a.host) == WithoutZone(b.host);
}

// `name` is getpeername or getsockname.
TcpAddress AddressOf(const Descriptor& socket, decltype(getpeername) name) {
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

bool SetOption(const Descriptor& socket, int level, int option, int value) {
  return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

// Accepted sockets inherit these options. The kernel's keepalive detects a dead client without
// waking the daemon.
bool Configure(const Descriptor& socket, int family) {
  return (family != AF_INET6 || SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
         SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1) &&
         SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1) &&
         SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1) &&
         SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60) &&
         SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10) &&
         SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, TcpAcceptor::kStallTimeout.count());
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

}  // namespace

TcpAddress TcpAddress::FromUri(std::string_view uri) {
  const std::string text = absl::StrReplaceAll(std::string(uri.substr(uri.find(':') + 1)),
                                               {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}});
  const std::size_t colon = text.rfind(':');
  return {text.substr(0, colon), text.substr(colon + 1)};
}

TcpAcceptor::Connection::~Connection() { shutdown(socket.get(), SHUT_RDWR); }

absl::StatusOr<std::unique_ptr<TcpAcceptor>> TcpAcceptor::Open(const std::string& address,
                                                               Handler on_connection) {
  ASSIGN_OR_RETURN(Descriptor socket, Listen(address));
  return std::unique_ptr<TcpAcceptor>(new TcpAcceptor(std::move(socket), std::move(on_connection)));
}

TcpAcceptor::TcpAcceptor(Descriptor socket, Handler on_connection)
    : on_connection_(std::move(on_connection)),
      port_(std::stoi(AddressOf(socket, getsockname).port)) {
  loop_.Call([&] {
    expiry_timer_ = loop_.At(kNever, [this] { CloseExpired(); });
    acceptor_.emplace(loop_, std::move(socket), std::bind_front(&TcpAcceptor::OnConnection, this),
                      std::bind_front(&TcpAcceptor::MakeRoom, this));
  });
}

TcpAcceptor::~TcpAcceptor() {
  loop_.Call([this] {
    acceptor_.reset();
    expiry_timer_ = {};
    const MutexLock lock(mutex_);
    connections_.clear();
  });
}

std::optional<TcpAcceptor::SocketId> TcpAcceptor::Keep(const TcpAddress& client) {
  const MutexLock lock(mutex_);
  for (auto& [id, connection] : connections_) {
    if (connection.was_kept || !IsSame(connection.client, client)) continue;
    connection.was_kept = true;
    connection.expires_at = connection.evictable_at = kNever;
    loop_.Post([this] { CloseExpired(); });
    return id;
  }
  return std::nullopt;
}

void TcpAcceptor::Release(SocketId id) {
  const MutexLock lock(mutex_);
  const auto found = connections_.find(id);
  if (found == connections_.end() || found->second.expires_at != kNever) return;
  found->second.expires_at = found->second.evictable_at = Clock::now() + kCloseTimeout;
  loop_.Post([this] { CloseExpired(); });
}

// Called when a client is waiting. Returns whether it can be accepted now.
bool TcpAcceptor::MakeRoom() {
  // Reserve the second descriptor first, so that running out costs no client its connection.
  if (!spare_) spare_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  if (!spare_) return false;
  const MutexLock lock(mutex_);
  const auto is_temporary = [](const auto& entry) { return entry.second.expires_at != kNever; };
  if (std::ranges::count_if(connections_, is_temporary) < kMaxTemporary) return true;
  const auto oldest = std::ranges::min_element(
      connections_, {}, [](const auto& entry) { return entry.second.evictable_at; });
  if (oldest->second.evictable_at > Clock::now()) return false;
  connections_.erase(oldest);
  return true;
}

void TcpAcceptor::OnConnection(Descriptor socket) {
  if (dup3(socket.get(), spare_.get(), O_CLOEXEC) < 0) return;
  {
    const MutexLock lock(mutex_);
    const SocketId id{++last_id_};
    Connection& connection = connections_[id];
    connection.socket = std::move(spare_);
    connection.client = AddressOf(socket, getpeername);
    connection.expires_at = Clock::now() + kHandshakeTimeout;
    connection.evictable_at = Clock::now() + kBusyHandshakeTimeout;
    // Fires only when the connection has broken, or when gRPC has shut it down.
    connection.hang_up_watch =
        loop_.Watch(connection.socket.get(), EPOLLHUP, [this, id](std::uint32_t) { Forget(id); });
    if (!connection.hang_up_watch) connections_.erase(id);
  }
  CloseExpired();
  on_connection_(std::move(socket));
}

void TcpAcceptor::Forget(SocketId id) {
  {
    const MutexLock lock(mutex_);
    connections_.erase(id);
  }
  CloseExpired();
}

// Also sets the timer for the next expiry, and lets in a client that is waiting for room.
void TcpAcceptor::CloseExpired() {
  const MutexLock lock(mutex_);
  std::erase_if(connections_,
                [now = Clock::now()](const auto& entry) { return entry.second.expires_at <= now; });
  Clock::time_point next = kNever;
  for (const auto& [id, connection] : connections_) next = std::min(next, connection.expires_at);
  expiry_timer_.SetTime(next);
  acceptor_->Resume();
}

}  // namespace mapperd
