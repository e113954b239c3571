// Preloaded into ibsim, this runs the model of real switches (tools/sim/model) in ibsim's process.
// So all programs share one model, a program that is stopped or killed holds no lock, and a packet
// crosses no further socket.
//
// ibsim has one thread, which waits in select, reads a client's packet, and writes what results.
// The model runs as a coroutine inside that select, and owns the clients' sockets. To have a packet
// executed, it returns from select, hands the packet to ibsim's read, and collects ibsim's writes.
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "tools/sim/model/model.h"

namespace mapperd::test {
namespace {

using Clock = std::chrono::steady_clock;

void Require(bool holds, const char* action) {
  if (holds) return;
  std::perror(action);
  std::abort();
}

// A ClientId is the descriptor of ibsim's socket for that client.
class ModelLoop final : public Model::Environment {
 public:
  ModelLoop() {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::ranges::copy(kControlSocket, address.sun_path);
    Require(bind(control_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0, "bind");
    prctl(PR_SET_TIMERSLACK, 1000);  // The default of 50 us is half a service time.
    Require(getcontext(&own_context_) == 0, "getcontext");
    own_context_.uc_stack = {.ss_sp = stack_.data(), .ss_size = stack_.size()};
    makecontext(&own_context_, +[] { Get().Run(); }, 0);
  }

  static ModelLoop& Get() {
    static auto* const loop = new ModelLoop;
    return *loop;
  }

  // The next five are ibsim's calls.
  int Select(int count, fd_set& readable) {
    watched_count_ = count;
    watched_ = readable;
    Require(swapcontext(&ibsim_context_, &own_context_) == 0, "swapcontext");
    FD_ZERO(&readable);
    FD_SET(ready_, &readable);
    return 1;
  }

  void Connect(int fd) { connected_.push_back(fd); }

  bool IsClient(int fd) const { return clients_.contains(fd); }

  ssize_t Read(void* buffer) {
    if (input_ == nullptr) {
      errno = EAGAIN;
      return -1;
    }
    std::memcpy(buffer, std::exchange(input_, nullptr), sizeof(Packet));
    return sizeof(Packet);
  }

  ssize_t Write(int fd, const void* buffer) {
    if (clients_.at(fd).has_ended) {
      errno = ECONNREFUSED;  // ibsim then frees the client's slot.
      return -1;
    }
    std::memcpy(&output_.emplace_back(Delivery{ClientId{fd}}).packet, buffer, sizeof(Packet));
    return sizeof(Packet);
  }

  std::vector<Delivery> Execute(ClientId client, const Packet& packet) override {
    input_ = &packet;
    return LetIbsimRead(Raw(client));
  }

  void Deliver(ClientId client, const Packet& packet) override {
    const auto found = clients_.find(Raw(client));
    if (found != clients_.end()) found->second.unsent.push_back(packet);
  }

 private:
  struct Connection {
    std::deque<Packet> unsent;  // Grows while the program is stopped, as in the kernel.
    bool has_ended = false;
  };

  std::vector<Delivery> LetIbsimRead(int fd) {
    ready_ = fd;
    Require(swapcontext(&own_context_, &ibsim_context_) == 0, "swapcontext");
    input_ = nullptr;
    return std::exchange(output_, {});
  }

  [[noreturn]] void Run() {
    for (;;) {
      FollowClients();
      model_.Advance(Clock::now());
      const fd_set readable = Wait();
      for (int fd = 0; fd < watched_count_; ++fd) {
        if (!FD_ISSET(fd, &readable) || fd == control_) continue;
        if (IsClient(fd)) {
          TakePacket(fd);
          continue;
        }
        // ibsim's console, or the socket on which clients attach.
        model_.Advance(Clock::now());
        for (const Delivery& delivery : LetIbsimRead(fd)) model_.Receive(delivery);
        if (fd == STDIN_FILENO) model_.NoteRecabling();
        FollowClients();
      }
      if (FD_ISSET(control_, &readable)) TakeControlRequest();
    }
  }

  // ibsim connects a socket when a client attaches, and stops watching it when the client leaves.
  void FollowClients() {
    std::erase_if(clients_, [&](const auto& client) {
      const int fd = client.first;
      if (FD_ISSET(fd, &watched_) && std::ranges::count(connected_, fd) == 0) return false;
      model_.Detach(ClientId{fd});
      return true;
    });
    for (const int fd : std::exchange(connected_, {})) clients_[fd] = {};
  }

  // Sends what can be sent, and waits for input or for the model's next event.
  fd_set Wait() {
    fd_set readable = watched_;
    FD_SET(control_, &readable);
    fd_set writable;
    FD_ZERO(&writable);
    for (auto& [fd, client] : clients_) {
      while (!client.unsent.empty()) {
        const bool failed = send(fd, &client.unsent.front(), sizeof(Packet), MSG_DONTWAIT) < 0;
        if (failed && errno == EAGAIN) break;
        client.has_ended |= failed;
        client.unsent.pop_front();
      }
      if (!client.unsent.empty()) FD_SET(fd, &writable);
    }
    const std::optional<Model::Instant> next = model_.NextEvent();
    const std::chrono::nanoseconds wait =
        next ? std::max(*next - Clock::now(), Clock::duration::zero()) : std::chrono::hours(1);
    const auto seconds = std::chrono::floor<std::chrono::seconds>(wait);
    const timespec timeout{.tv_sec = seconds.count(), .tv_nsec = (wait - seconds).count()};
    const int count = std::max(watched_count_, control_ + 1);
    if (pselect(count, &readable, &writable, nullptr, &timeout, nullptr) < 0) FD_ZERO(&readable);
    return readable;
  }

  void TakePacket(int fd) {
    Packet packet;
    if (recv(fd, &packet, sizeof packet, MSG_DONTWAIT) != sizeof packet) return;
    model_.Send(ClientId{fd}, packet, Clock::now());
  }

  void TakeControlRequest() {
    ControlRequest request;
    sockaddr_un sender{};
    auto* address = reinterpret_cast<sockaddr*>(&sender);
    socklen_t length = sizeof sender;
    if (recvfrom(control_, &request, sizeof request, 0, address, &length) != sizeof request) return;
    const ControlReply reply = model_.Obey(request, Clock::now());
    sendto(control_, &reply, sizeof reply, MSG_DONTWAIT, address, length);
  }

  Model model_{*this};
  const int control_ = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  std::map<int, Connection> clients_;
  std::vector<int> connected_;  // Since FollowClients last ran.

  std::vector<char> stack_ = std::vector<char>(1 << 20);
  ucontext_t own_context_{};
  ucontext_t ibsim_context_{};
  // The arguments and the result of ibsim's select, read and write.
  int watched_count_ = 0;
  fd_set watched_{};
  int ready_ = 0;
  const Packet* input_ = nullptr;
  std::vector<Delivery> output_;
};

}  // namespace
}  // namespace mapperd::test

using mapperd::test::ModelLoop;

extern "C" {

int select(int nfds, fd_set* readfds, fd_set* /*writefds*/, fd_set* /*exceptfds*/,
           timeval* /*timeout*/) {
  return ModelLoop::Get().Select(nfds, *readfds);
}

int connect(int fd, const sockaddr* addr, socklen_t len) {
  ModelLoop::Get().Connect(fd);
  return static_cast<int>(syscall(SYS_connect, fd, addr, len));
}

ssize_t read(int fd, void* buf, size_t nbytes) {
  ModelLoop& loop = ModelLoop::Get();
  return loop.IsClient(fd) ? loop.Read(buf) : syscall(SYS_read, fd, buf, nbytes);
}

ssize_t write(int fd, const void* buf, size_t n) {
  ModelLoop& loop = ModelLoop::Get();
  return loop.IsClient(fd) ? loop.Write(fd, buf) : syscall(SYS_write, fd, buf, n);
}

}  // extern "C"
