// Preloaded before ibsim's shim, this shows the simulated adapter as an XDR adapter: two devices
// with one port GUID. "smi0" has only QP0, so it takes no other class than the SMPs'. "mlx5_0"
// takes all other classes, and says that subnet management is disabled.
#include <dlfcn.h>
#include <endian.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <string_view>

// The function that this library's function of the same name hides.
#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

constexpr char kSimulatedDevice[] = "ibsim0";
constexpr char kSmiDevice[] = "smi0";
constexpr char kGsiDevice[] = "mlx5_0";
constexpr std::uint32_t kIsSmDisabled = 1U << 10;

std::atomic<int> smi_port = -1;

bool IsSmiDevice(std::string_view name) { return name == kSmiDevice; }

bool Takes(int port, int management_class) {
  const bool is_smp = management_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
                      management_class == UMAD_CLASS_SUBN_LID_ROUTED;
  return is_smp == (port == smi_port);
}

}  // namespace

extern "C" {

umad_device_node* umad_get_ca_device_list() {
  static umad_device_node smi{.next = nullptr, .ca_name = kSmiDevice};
  static umad_device_node gsi{.next = &smi, .ca_name = kGsiDevice};
  return &gsi;
}

void umad_free_ca_device_list(umad_device_node* /*head*/) {}

int umad_get_ca(const char* ca_name, umad_ca_t* ca) {
  const int result = REAL(umad_get_ca)(kSimulatedDevice, ca);
  if (result == 0 && !IsSmiDevice(ca_name)) ca->ports[1]->capmask |= htobe32(kIsSmDisabled);
  return result;
}

int umad_open_port(const char* ca_name, int portnum) {
  const int port = REAL(umad_open_port)(kSimulatedDevice, portnum);
  if (IsSmiDevice(ca_name)) {
    smi_port = port;
  } else if (port == smi_port) {
    smi_port = -1;  // It was closed, and its number is used again.
  }
  return port;
}

int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)]) {
  if (!Takes(portid, mgmt_class)) {
    errno = EPROTONOSUPPORT;
    return -EPERM;
  }
  return REAL(umad_register)(portid, mgmt_class, mgmt_version, rmpp_version, method_mask);
}

int umad_register2(int port_fd, umad_reg_attr* attr, uint32_t* agent_id) {
  if (!Takes(port_fd, attr->mgmt_class)) return EPROTONOSUPPORT;
  return REAL(umad_register2)(port_fd, attr, agent_id);
}

// The shim waits only for the first of its ports in a set, so each is asked in turn.
int poll(pollfd* fds, nfds_t nfds, int timeout) {
  static const auto real = REAL(poll);
  if (nfds != 2 || fds[0].fd != smi_port) return real(fds, nfds, timeout);
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(timeout);
  for (;; usleep(200)) {
    const int ready = real(&fds[0], 1, 0) + real(&fds[1], 1, 0);
    if (ready != 0 || (timeout >= 0 && Clock::now() >= deadline)) return ready;
  }
}

}  // extern "C"
