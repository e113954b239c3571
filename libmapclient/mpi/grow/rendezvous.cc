#include "libmapclient/mpi/grow/rendezvous.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <system_error>

#include "common/base/random.h"
#include "libmapclient/mpi/own_map.h"
#include "mapclient_names.h"

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

constexpr char kVersion[] = "1";
constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr std::size_t kMaxAddresses = 4;
// The parent published its entry before it submitted this job, so the entry can be missing only
// while the parent's daemon restarts.
constexpr int kLookupTimeoutMs = 30'000;
constexpr auto kMaxOutage = 5min;

void SetOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// A host that loses power closes no connection, so keepalives must detect that. The timeout of two
// minutes is longer than any repair of the fabric.
Channel WithKeepalive(Descriptor socket) {
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 120'000);
  return Channel(std::move(socket));
}

// Listens on all addresses, on a port that the kernel chooses.
Descriptor Listen() {
  const int dual_stack = socket(AF_INET6, kSocketType, 0);
  Descriptor listener =
      Own(dual_stack >= 0 ? dual_stack : socket(AF_INET, kSocketType, 0), "socket");
  SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // A connection is accepted only once it has sent data, so idle clients cannot delay the
  // companion.
  SetOption(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, 30);
  if (listen(listener.get(), SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category(), "listen");
  }
  return listener;
}

int PortOf(const Descriptor& listener) {
  sockaddr_in6 address{};  // IPv4 has the port at the same offset.
  socklen_t size = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

// Returns this host's addresses on the fabric, followed by its host name, which launchers use.
Words OwnAddresses() {
  const OwnMap own;
  Words addresses;
  for (std::uint32_t i = 0; i < own.host.addresses && addresses.size() < kMaxAddresses; ++i) {
    mapc_address address{};
    mapc_snapshot_address(own.snapshot.get(), own.self, i, &address, sizeof address);
    if (address.network == MAPC_NETWORK_FABRIC) addresses.emplace_back(address.text);
  }
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  addresses.emplace_back(name.data());
  return addresses;
}

std::optional<Channel> Dial(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (; found; found = found->ai_next) {
    Descriptor connection(socket(found->ai_family, kSocketType, 0));
    if (!connection) continue;
    const int fd = connection.get();
    if (connect(fd, found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) continue;
    if (!WaitFor(fd, POLLOUT, WaitLimit().AtMost(10s))) continue;
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error == 0) return WithKeepalive(std::move(connection));
  }
  return std::nullopt;
}

}  // namespace

Rendezvous::Rendezvous(WaitLimit limit)
    : listener_(Listen()),
      name_("mapperd-grow-" + mapperd::RandomHex(16)),
      secret_(mapperd::RandomHex(32)) {
  std::string entry = kVersion + (' ' + std::to_string(PortOf(listener_))) + ' ' + secret_;
  for (const std::string& address : OwnAddresses()) entry.append(" ").append(address);
  limit = limit.AtMost(kMaxOutage);
  for (;;) {
    const mapc_status status = mapc_name_publish(nullptr, name_.c_str(), entry.c_str(), 0);
    if (status == MAPC_OK) return;
    if (status != MAPC_ERR_NO_DAEMON || Clock::now() >= limit.deadline) {
      throw GrowError(MAPC_GROW_ERR_SYSTEM,
                      std::string("cannot publish the request: ") + mapc_status_text(status));
    }
    WaitFor(-1, 0, limit.AtMost(500ms));
  }
}

Rendezvous::~Rendezvous() { mapc_name_withdraw(nullptr, name_.c_str()); }

std::optional<Channel> Rendezvous::AcceptCompanion(int ranks, WaitLimit limit) {
  while (Clock::now() < limit.deadline && WaitFor(listener_.get(), POLLIN, limit)) {
    const int fd = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED)) continue;
    Channel connection = WithKeepalive(Own(fd, "accept"));
    const Words hello =
        Split(connection.Read({Clock::now() + 500ms, limit.stop_fd}).value_or(""), " ");
    if (hello.size() < 2 || hello[0] != secret_) continue;
    if (hello[1] == std::to_string(ranks)) return connection;
    throw GrowError(MAPC_GROW_ERR_INVALID, "the companion's MPI_COMM_WORLD has size " + hello[1] +
                                               ", not " + std::to_string(ranks) +
                                               ": set MAPPERD_GROW_LAUNCHER to this MPI's mpiexec");
  }
  return std::nullopt;
}

Channel OpenControlConnection(const std::string& name, int ranks) {
  std::array<char, MAPC_MAX_PORT_NAME + 1> entry{};
  const Time deadline = Clock::now() + kMaxOutage;
  mapc_status status = MAPC_ERR_NO_DAEMON;
  while (status == MAPC_ERR_NO_DAEMON && Clock::now() < deadline) {
    status = mapc_name_lookup(nullptr, name.c_str(), nullptr, kLookupTimeoutMs, entry.data(),
                              entry.size());
  }
  if (status != MAPC_OK) {
    throw GrowError(status == MAPC_ERR_UNKNOWN_NAME ? MAPC_GROW_ERR_LOST : MAPC_GROW_ERR_SYSTEM,
                    std::string("cannot find the parent: ") + mapc_status_text(status));
  }
  const Words words = Split(entry.data(), " ");
  if (words.size() < 4 || words[0] != kVersion) {
    throw GrowError(MAPC_GROW_ERR_UNSUPPORTED, "the parent has another libmapclient-mpi");
  }
  for (std::size_t i = 3; i < words.size(); ++i) {
    if (std::optional<Channel> parent = Dial(words[i], words[1])) {
      parent->Write(words[2] + ' ' + std::to_string(ranks));
      return std::move(*parent);
    }
  }
  throw GrowError(MAPC_GROW_ERR_LOST,
                  "the parent does not answer at " + words.back() + ':' + words[1]);
}

}  // namespace mapclient::grow
