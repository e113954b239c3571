// ibsim never times out a request that has reached another program, and one that stays unanswered
// stops OpenSM's sweeps for good. That happens to SMInfo, which an OpenSM ignores while it starts,
// and every trap, since ibsim discards TrapRepress. Preloaded, this repeats such a request and then
// returns it as timed out, as the kernel does.
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kTimeout{1};  // More than OpenSM's own, for a busy machine.
constexpr int kTickMs = 100;

struct Request {
  int port = 0;
  int agent = 0;
  int length = 0;
  std::vector<char> umad;
  int retries = 0;
  Clock::time_point due;
};

struct Unanswered {
  std::mutex mutex;
  std::map<std::uint32_t, Request> requests;
};

Unanswered& TheUnanswered() {
  static auto* const unanswered = new Unanswered;  // OpenSM's threads outlive static objects.
  return *unanswered;
}

const umad_hdr& HeaderOf(void* umad) { return *static_cast<const umad_hdr*>(umad_get_mad(umad)); }

// ibsim writes into the upper half.
std::uint32_t IdOf(void* umad) { return static_cast<std::uint32_t>(be64toh(HeaderOf(umad).tid)); }

int Send(int port, int agent, void* umad, int length, int timeout_ms, int retries) {
  static const auto real = reinterpret_cast<decltype(&umad_send)>(dlsym(RTLD_NEXT, "umad_send"));
  return real(port, agent, umad, length, timeout_ms, retries);
}

std::optional<Request> TakeOneThatIsDue() {
  auto& [mutex, requests] = TheUnanswered();
  const std::lock_guard lock(mutex);
  for (auto& [id, request] : requests) {
    if (Clock::now() < request.due) continue;
    Request due = request;
    request.due = Clock::now() + kTimeout;
    if (request.retries-- == 0) requests.erase(std::uint32_t{id});
    return due;
  }
  return std::nullopt;
}

}  // namespace

extern "C" {

int umad_send(int portid, int agentid, void* umad, int length, int timeout_ms, int retries) {
  const umad_hdr& header = HeaderOf(umad);
  const bool is_trap = header.method == UMAD_METHOD_TRAP;
  const bool is_sm_info =
      header.mgmt_class != UMAD_CLASS_SUBN_ADM && be16toh(header.attr_id) == UMAD_SM_ATTR_SM_INFO;
  if (timeout_ms > 0 && (is_trap || is_sm_info)) {
    auto& [mutex, requests] = TheUnanswered();
    const char* bytes = static_cast<const char*>(umad);
    const std::lock_guard lock(mutex);
    requests[IdOf(umad)] = {.port = portid,
                            .agent = agentid,
                            .length = length,
                            .umad = {bytes, bytes + umad_size() + length},
                            .retries = is_trap ? 0 : retries,  // Each trap starts a sweep.
                            .due = Clock::now() + kTimeout};
  }
  return Send(portid, agentid, umad, length, timeout_ms, retries);
}

int umad_recv(int portid, void* umad, int* length, int timeout_ms) {
  static const auto real = reinterpret_cast<decltype(&umad_recv)>(dlsym(RTLD_NEXT, "umad_recv"));
  if (timeout_ms >= 0) return real(portid, umad, length, timeout_ms);
  for (;;) {
    while (std::optional<Request> due = TakeOneThatIsDue()) {
      if (due->retries > 0) {
        Send(due->port, due->agent, due->umad.data(), due->length, 0, 0);
        continue;
      }
      std::ranges::copy(due->umad, static_cast<char*>(umad));
      static_cast<ib_user_mad*>(umad)->status = ETIMEDOUT;
      *length = due->length;
      return due->agent;
    }
    const int agent = real(portid, umad, length, kTickMs);
    if (agent >= 0 && (umad_status(umad) != 0 || (HeaderOf(umad).method & UMAD_METHOD_RESP_MASK))) {
      auto& [mutex, requests] = TheUnanswered();
      const std::lock_guard lock(mutex);
      requests.erase(IdOf(umad));
    }
    if (agent != -ETIMEDOUT) return agent;
  }
}

}  // extern "C"
