#include "libmapclient/mpi/grow/lifeline.h"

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
// The entry is older than the job, so only a restart of the parent's daemon can hide it.
constexpr int kLookUpMs = 30'000;
constexpr auto kOutageLimit = 5min;

void SetOption(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// A host that loses power closes nothing. Two minutes of silence outlast any repair of the fabric.
Channel Watched(Fd socket) {
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 120'000);
  return Channel(std::move(socket));
}

// On a port of the kernel's choice.
Fd Listen() {
  const int both = socket(AF_INET6, kSocketType, 0);
  Fd listener(both >= 0 ? both : socket(AF_INET, kSocketType, 0), "socket");
  SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // A caller is accepted only once it has spoken, so silent strangers hold nobody up.
  SetOption(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, 30);
  if (listen(listener.get(), SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category(), "listen");
  }
  return listener;
}

int PortOf(const Fd& listener) {
  sockaddr_in6 address{};  // Both families have the port in the same place.
  socklen_t size = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

// Those on the fabric, and then the name by which launchers reach this host.
Words OwnAddresses() {
  const OwnMap own;
  std::uint32_t self = MAPC_NONE;
  mapc_snapshot_self(own.snapshot.get(), &self);
  Words addresses;
  for (std::uint32_t i = 0; i < own.host.addresses && addresses.size() < kMaxAddresses; ++i) {
    mapc_address address{};
    mapc_snapshot_address(own.snapshot.get(), self, i, &address, sizeof address);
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
    const int fd = socket(found->ai_family, kSocketType, 0);
    if (fd < 0) continue;
    Fd line(fd, "socket");
    if (connect(fd, found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) continue;
    if (!Await(fd, POLLOUT, Patience().AtMost(10s))) continue;
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error == 0) return Watched(std::move(line));
  }
  return std::nullopt;
}

}  // namespace

Invitation::Invitation(Patience patience)
    : listener_(Listen()),
      name_("mapperd-grow-" + mapperd::RandomHex(16)),
      secret_(mapperd::RandomHex(32)) {
  std::string entry = kVersion + (' ' + std::to_string(PortOf(listener_))) + ' ' + secret_;
  for (const std::string& address : OwnAddresses()) entry.append(" ").append(address);
  patience = patience.AtMost(kOutageLimit);
  for (;;) {
    const mapc_status status = mapc_name_publish(nullptr, name_.c_str(), entry.c_str(), 0);
    if (status == MAPC_OK) return;
    if (status != MAPC_ERR_NO_DAEMON || Clock::now() >= patience.until) {
      throw Failure(MAPC_GROW_ERR_SYSTEM,
                    std::string("cannot publish the request: ") + mapc_status_text(status));
    }
    Await(-1, 0, patience.AtMost(500ms));
  }
}

Invitation::~Invitation() { mapc_name_withdraw(nullptr, name_.c_str()); }

std::optional<Channel> Invitation::Answer(int ranks, Patience patience) {
  while (Clock::now() < patience.until && Await(listener_.get(), POLLIN, patience)) {
    const int fd = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED)) continue;
    Channel caller = Watched(Fd(fd, "accept"));
    const Words hello = Split(caller.Read({Clock::now() + 500ms, patience.stop}).value_or(""), " ");
    if (hello.size() < 2 || hello[0] != secret_) continue;
    if (hello[1] == std::to_string(ranks)) return caller;
    throw Failure(MAPC_GROW_ERR_INVALID, "the companion's MPI_COMM_WORLD has size " + hello[1] +
                                             ", not " + std::to_string(ranks) +
                                             ": set MAPPERD_GROW_LAUNCHER to this MPI's mpiexec");
  }
  return std::nullopt;
}

Channel CallParent(const std::string& name, int ranks) {
  std::array<char, MAPC_MAX_PORT_NAME + 1> entry{};
  const Time limit = Clock::now() + kOutageLimit;
  mapc_status status = MAPC_ERR_NO_DAEMON;
  while (status == MAPC_ERR_NO_DAEMON && Clock::now() < limit) {
    status =
        mapc_name_lookup(nullptr, name.c_str(), nullptr, kLookUpMs, entry.data(), entry.size());
  }
  if (status != MAPC_OK) {
    throw Failure(status == MAPC_ERR_UNKNOWN_NAME ? MAPC_GROW_ERR_LOST : MAPC_GROW_ERR_SYSTEM,
                  std::string("cannot find the parent: ") + mapc_status_text(status));
  }
  const Words words = Split(entry.data(), " ");
  if (words.size() < 4 || words[0] != kVersion) {
    throw Failure(MAPC_GROW_ERR_UNSUPPORTED, "the parent has another libmapclient-mpi");
  }
  for (std::size_t i = 3; i < words.size(); ++i) {
    if (std::optional<Channel> parent = Dial(words[i], words[1])) {
      parent->Write(words[2] + ' ' + std::to_string(ranks));
      return std::move(*parent);
    }
  }
  throw Failure(MAPC_GROW_ERR_LOST,
                "the parent does not answer at " + words.back() + ':' + words[1]);
}

}  // namespace mapclient::grow
