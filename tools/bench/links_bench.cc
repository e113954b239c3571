// What its connections cost a node in the middle of the agent tree: one parent and eight children.
// The node is this process, and its neighbours are a child. The peer is a bare TCP socket with the
// same traffic.
#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <semaphore>
#include <thread>

#include "common/base/files.h"
#include "common/rpc/connections.h"
#include "fmt/core.h"
#include "tools/sim/credentials.h"
#include "tools/sim/files.h"

namespace mapperd {
namespace {

constexpr int kLinksDown = 8;
constexpr int kBriefLinks = 100;
constexpr int kRoundTrips = 5000;
constexpr std::size_t kMessageBytes = 100;
constexpr std::chrono::seconds kIdleTime{20};

struct Cost {
  double seconds = 0;
  double wake_ups = 0;
};

Cost CostOf(const std::function<void()>& work) {
  const auto so_far = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return Cost{static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
                static_cast<double>(usage.ru_nvcsw)};
  };
  const Cost before = so_far();
  work();
  const Cost after = so_far();
  return {after.seconds - before.seconds, after.wake_ups - before.wake_ups};
}

int StatusField(std::string_view name) {
  std::ifstream status("/proc/self/status");
  int value = 0;
  for (std::string word; status >> word;) {
    if (word == name) status >> value;
  }
  return value;
}

// Answers each message with the same, until it has heard `rounds` of them.
class Echo {
 public:
  Echo(const std::filesystem::path& credential, int rounds)
      : rounds_(rounds), keyring_(test::OpenKeyring(credential)) {
    links_ = Connections::Start(
                 "127.0.0.1:0", *keyring_,
                 {.on_open = [this](ConnectionId, const Connections::Peer&) { news_.release(); },
                  .on_message = std::bind_front(&Echo::Answer, this),
                  .on_close = [this](ConnectionId, const absl::Status&) { news_.release(); },
                  .now = [] { return std::nullopt; }})
                 .value();
  }

  Connections& links() { return *links_; }
  // Waits for connections to open or close, or the rounds to end.
  void Await(int events) {
    while (events-- > 0) news_.acquire();
  }

 private:
  void Answer(ConnectionId link, std::string message) {
    if (--rounds_ == 0) return news_.release();
    links_->Send(link, std::make_shared<const std::string>(std::move(message)));
  }

  int rounds_;
  std::counting_semaphore<> news_{0};
  std::unique_ptr<Keyring> keyring_;
  std::unique_ptr<Connections> links_;
};

std::pair<Descriptor, Descriptor> TcpPair() {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  Descriptor dialer(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t size = sizeof loopback;
  if (bind(listener.get(), address, size) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), address, &size) != 0 ||
      connect(dialer.get(), address, size) != 0) {
    throw std::runtime_error("cannot connect over loopback");
  }
  return {std::move(dialer), Descriptor(accept(listener.get(), nullptr, nullptr))};
}

// Sends `message` and returns the other process's.
std::string Exchange(const Descriptor& socket, std::string message) {
  message.resize(kMessageBytes);
  send(socket.get(), message.data(), message.size(), 0);
  recv(socket.get(), message.data(), message.size(), MSG_WAITALL);
  return message.substr(0, message.find('\0'));
}

std::string SwapAddresses(const Descriptor& socket, Connections& links) {
  return Exchange(socket, fmt::format("localhost:{}", links.port()));
}

void RunNeighbours(const std::filesystem::path& credential, const Descriptor& socket) {
  Echo echo(credential, -1);
  const std::string node = SwapAddresses(socket, echo.links());
  for (int i = 0; i < kLinksDown; ++i) echo.links().Dial(node);
  for (int i = 0; i < kRoundTrips; ++i) Exchange(socket, "");
  echo.Await(2 * (kLinksDown + 1 + kBriefLinks));
}

void RunNode(const std::filesystem::path& credential, const Descriptor& socket) {
  Echo echo(credential, kRoundTrips);
  const std::string parent = SwapAddresses(socket, echo.links());
  const ConnectionId up = echo.links().Dial(parent);
  echo.Await(kLinksDown + 1);
  const Cost bare = CostOf([&] {
    for (int i = 0; i < kRoundTrips; ++i) Exchange(socket, "");
  });
  const Cost busy = CostOf([&] {
    echo.links().Send(up, std::make_shared<const std::string>(kMessageBytes, 'x'));
    echo.Await(1);
  });
  const Cost brief = CostOf([&] {
    for (int i = 0; i < kBriefLinks; ++i) {
      const ConnectionId link = echo.links().Dial(parent);
      echo.Await(1);
      echo.links().Close(link);
    }
  });
  std::this_thread::sleep_for(std::chrono::seconds(2));
  const Cost idle = CostOf([] { std::this_thread::sleep_for(kIdleTime); });
  fmt::print("{} bytes out and in: {:.1f} us of CPU, {:.1f} times bare TCP, {:.2f} wake-ups\n",
             kMessageBytes, busy.seconds * 1e6 / kRoundTrips, busy.seconds / bare.seconds,
             busy.wake_ups / kRoundTrips);
  fmt::print("a dial: {:.1f} ms of CPU\n", brief.seconds * 1e3 / kBriefLinks);
  fmt::print("idle for {} s: {:.4f}% of a core, {} wake-ups with that of the clock\n",
             kIdleTime.count(), 100 * idle.seconds / kIdleTime.count(), idle.wake_ups);
  fmt::print("{} kB of private memory, {} threads\n", StatusField("RssAnon:"),
             StatusField("Threads:"));
}

}  // namespace
}  // namespace mapperd

int main() {
  const mapperd::test::ScratchDir scratch;
  const auto credential = mapperd::test::Credentials(scratch.path()).Agent();
  const auto [ours, theirs] = mapperd::TcpPair();
  if (fork() == 0) {
    mapperd::RunNeighbours(credential, theirs);
    _exit(0);
  }
  mapperd::RunNode(credential, ours);
  wait(nullptr);
}
