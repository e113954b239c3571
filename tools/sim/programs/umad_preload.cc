// Preloaded after ibsim's shim into each program on the simulated fabric.
//
// It tells the model of real switches what the shim leaves out: the timeout and the retries of each
// umad_send, and which Program this is, from MAPPERD_SIM_PROGRAM. It lets a program close a port
// or exit while requests are outstanding. If MAPPERD_TAP names a file, it keeps a Tap there. If
// MAPPERD_TAP_LOG does, every datagram adds a line to it: its class, method and attribute.
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "tools/sim/model/packet.h"
#include "tools/sim/programs/tap.h"

// The function that this library's function of the same name hides.
#define REAL(function)                                                                             \
  [] {                                                                                             \
    static const auto real = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)); \
    return real;                                                                                   \
  }()

namespace mapperd::test {
namespace {

// Set while this thread is in umad_send, whose packet the shim writes at once.
thread_local std::uint32_t encoded_options = 0;

struct alignas(ib_user_mad) UmadBuffer {
  std::array<std::uint8_t, sizeof(ib_user_mad) + sizeof(Packet::mad)> bytes{};
};

int SendWith(SendOptions options, int port, int agent, void* umad, int length) {
  static const char* const program = std::getenv("MAPPERD_SIM_PROGRAM");
  if (program != nullptr) options.program = static_cast<Program>(std::strtol(program, nullptr, 10));
  encoded_options = EncodeSendOptions(options);
  const int result = REAL(umad_send)(port, agent, umad, length,
                                     static_cast<int>(options.timeout.count()), options.retries);
  encoded_options = 0;
  return result;
}

Tap* SharedTap() {
  static Tap* const tap = []() -> Tap* {
    const char* path = std::getenv("MAPPERD_TAP");
    if (path == nullptr) return nullptr;
    const int file = open(path, O_RDWR | O_CLOEXEC);
    void* memory = mmap(nullptr, sizeof(Tap), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) std::abort();
    close(file);
    return static_cast<Tap*>(memory);
  }();
  return tap;
}

void PassTap(const umad_hdr& header) {
  Tap* tap = SharedTap();
  const bool is_subscription =
      header.mgmt_class == UMAD_CLASS_SUBN_ADM && be16toh(header.attr_id) == UMAD_ATTR_INFORM_INFO;
  if (tap == nullptr || header.method != UMAD_METHOD_SET || is_subscription) return;
  ++tap->sets;
  if (header.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
      be16toh(header.attr_id) == UMAD_SM_ATTR_LINEAR_FT) {
    while ((tap->is_stalled = tap->table_writes == tap->stall_after)) usleep(1000);
    ++tap->table_writes;
  }
}

void Record(const umad_hdr& header) {
  static const char* const path = std::getenv("MAPPERD_TAP_LOG");
  if (path == nullptr) return;
  static const int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (dprintf(log, "%02x %02x %04x\n", header.mgmt_class, header.method, be16toh(header.attr_id)) <
      0) {
    std::abort();
  }
}

// The shim has a thread that polls its socket, reads a packet, and queues it under a mutex. At exit
// the shim takes that mutex, cancels the thread and joins it, so a packet that arrives just then
// deadlocks the program. This keeps the thread away from the mutex once the program exits.
class ReceiverGate {
 public:
  void NoteSocket(int fd) { socket_ = fd; }

  void AfterPoll(int fd) {
    if (fd < 0 || fd != socket_) return;
    is_receiver_ = true;
    is_queueing_ = true;
    if (!is_closed_) return;
    is_queueing_ = false;
    for (;;) pause();  // Here the thread can be cancelled.
  }

  void BeforePoll() {
    if (is_receiver_) is_queueing_ = false;
  }

  void Close() {
    is_closed_ = true;
    while (is_queueing_) usleep(100);
  }

 private:
  static inline thread_local bool is_receiver_ = false;
  std::atomic<int> socket_ = -1;
  std::atomic<bool> is_queueing_ = false;
  std::atomic<bool> is_closed_ = false;
};
constinit ReceiverGate receiver_gate;

// The shim crashes on a packet for a port that is closed, or for a class with no agent. So a closed
// port stays open underneath, and is handed out again. The shim has eight ports, and queues the
// packets of a class with no agent at the last, which is therefore kept open and never used.
class Ports {
 public:
  static Ports& Get() {
    static auto* const ports = new Ports;  // OpenSM's threads outlive static objects.
    return *ports;
  }

  int Open(const char* adapter, int number) {
    constexpr int kShimsPorts = 8;
    const std::lock_guard lock(mutex_);
    for (; opened_ < kShimsPorts; ++opened_) {
      const int port = REAL(umad_open_port)(adapter, number);
      if (port < 0) return port;
      // The shim has registered its own handler by now, so this one runs first.
      if (opened_ == 0) std::atexit([] { receiver_gate.Close(); });
      if (opened_ + 1 < kShimsPorts) idle_.insert(idle_.begin(), port);
    }
    if (idle_.empty()) return -EMFILE;
    const int port = idle_.back();
    idle_.pop_back();
    for (UmadBuffer stale; umad_poll(port, 0) == 0;) {
      int length = sizeof(Packet::mad);
      if (umad_recv(port, &stale, &length, 0) < 0) break;
    }
    return port;
  }

  // The shim gives all packets of a class to the agent that was registered last.
  void NoteAgent(int port, int management_class, int agent) {
    const std::lock_guard lock(mutex_);
    agents_[management_class] = {port, agent};
  }

  void ForgetAgent(int agent) {
    const std::lock_guard lock(mutex_);
    std::erase_if(agents_, [&](const auto& entry) { return entry.second.id == agent; });
  }

  void Close(int port) {
    const std::lock_guard lock(mutex_);
    std::erase_if(agents_, [&](const auto& entry) {
      const auto& [management_class, agent] = entry;
      if (agent.port != port) return false;
      UmadBuffer cancellation;
      static_cast<umad_hdr*>(umad_get_mad(&cancellation))->mgmt_class = management_class;
      SendWith({.cancels = true}, port, agent.id, &cancellation, sizeof(Packet::mad));
      REAL(umad_unregister)(port, agent.id);
      return true;
    });
    idle_.push_back(port);
  }

 private:
  struct Agent {
    int port = 0;
    int id = 0;
  };
  std::mutex mutex_;
  int opened_ = 0;
  std::vector<int> idle_;
  std::map<int, Agent> agents_;  // By class.
};

}  // namespace
}  // namespace mapperd::test

using mapperd::test::Packet;
using mapperd::test::Ports;

extern "C" {

int umad_send(int portid, int agentid, void* umad, int length, int timeout_ms, int retries) {
  const auto& header = *static_cast<const umad_hdr*>(umad_get_mad(umad));
  mapperd::test::Record(header);
  mapperd::test::PassTap(header);
  return mapperd::test::SendWith(
      {.timeout = std::chrono::milliseconds(timeout_ms), .retries = retries}, portid, agentid, umad,
      length);
}

ssize_t write(int fd, const void* buf, size_t n) {
  if (n != sizeof(Packet) || mapperd::test::encoded_options == 0) return REAL(write)(fd, buf, n);
  mapperd::test::receiver_gate.NoteSocket(fd);
  Packet packet;
  std::memcpy(&packet, buf, n);
  packet.outcome = mapperd::test::encoded_options;
  return REAL(write)(fd, &packet, n);
}

int poll(pollfd* fds, nfds_t nfds, int timeout) {
  mapperd::test::receiver_gate.BeforePoll();
  const int ready = REAL(poll)(fds, nfds, timeout);
  if (nfds == 1) mapperd::test::receiver_gate.AfterPoll(fds->fd);
  return ready;
}

int umad_open_port(const char* ca_name, int portnum) { return Ports::Get().Open(ca_name, portnum); }

int umad_close_port(int portid) {
  Ports::Get().Close(portid);
  return 0;
}

int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)]) {
  const int agent =
      REAL(umad_register)(portid, mgmt_class, mgmt_version, rmpp_version, method_mask);
  if (agent >= 0) Ports::Get().NoteAgent(portid, mgmt_class, agent);
  return agent;
}

int umad_register2(int port_fd, umad_reg_attr* attr, uint32_t* agent_id) {
  const int cause = REAL(umad_register2)(port_fd, attr, agent_id);
  if (cause == 0) Ports::Get().NoteAgent(port_fd, attr->mgmt_class, static_cast<int>(*agent_id));
  return cause;
}

int umad_unregister(int portid, int agentid) {
  Ports::Get().ForgetAgent(agentid);
  return REAL(umad_unregister)(portid, agentid);
}

}  // extern "C"
