// Preloaded before ibsim's shim, this gives ibacm and librdmacm a verbs device for the simulated
// port, and ibacm a kernel. A test reaches it through the folder IBACM_STAND_IN_DIR:
//   events      a datagram socket that takes "EVENT STATE LID"
//   netlink     a datagram socket in place of NETLINK_RDMA, which answers to `kernel`
//   sa-queries  grows by a byte for each packet that ibacm hands to libibumad
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>

namespace {

ibv_device the_device = {.name = "ibsim0"};
int netlink = -1;

const char* Folder() { return getenv("IBACM_STAND_IN_DIR"); }

sockaddr_un Address(const char* name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (std::string(Folder()) + '/' + name).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

int Listen(const char* name) {
  const sockaddr_un address = Address(name);
  unlink(address.sun_path);
  const int listener = socket(AF_UNIX, SOCK_DGRAM, 0);
  syscall(SYS_bind, listener, &address, sizeof address);
  return listener;
}

// As the simulator had it when this program started, and as events have changed it since.
umad_port_t& Port() {
  static umad_port_t port = [] {
    umad_port_t read{};
    if (umad_get_port(the_device.name, 1, &read) != 0) std::abort();
    return read;
  }();
  return port;
}

}  // namespace

extern "C" {

int umad_send(int portid, int agentid, void* umad, int length, int timeout_ms, int retries) {
  static const auto real = reinterpret_cast<decltype(&umad_send)>(dlsym(RTLD_NEXT, "umad_send"));
  std::ofstream(std::string(Folder()) + "/sa-queries", std::ios::app) << '.';
  return real(portid, agentid, umad, length, timeout_ms, retries);
}

int socket(int domain, int type, int protocol) noexcept {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA && Folder()) {
    return netlink = Listen("netlink");
  }
  return syscall(SYS_socket, domain, type, protocol);
}

int bind(int fd, const sockaddr* addr, socklen_t len) noexcept {
  return fd == netlink ? 0 : syscall(SYS_bind, fd, addr, len);
}

ssize_t sendto(int fd, const void* buf, size_t n, int flags, const sockaddr* addr,
               socklen_t addr_len) {
  if (fd != netlink) return syscall(SYS_sendto, fd, buf, n, flags, addr, addr_len);
  const sockaddr_un kernel = Address("kernel");
  return syscall(SYS_sendto, fd, buf, n, flags, &kernel, sizeof kernel);
}

ibv_device** ibv_get_device_list(int* num_devices) {
  *num_devices = 1;
  return new ibv_device*[2]{&the_device, nullptr};
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
__be64 ibv_get_device_guid(ibv_device* /*device*/) { return 1; }
int ibv_get_device_index(ibv_device* /*device*/) { return 0; }

ibv_context* ibv_open_device(ibv_device* device) {
  return new ibv_context{.device = device, .async_fd = Listen("events")};
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* device_attr) {
  device_attr->phys_port_cnt = 1;
  return 0;
}

// The parentheses prevent expansion of the macro of the same name. That macro passes a whole
// ibv_port_attr.
int(ibv_query_port)(ibv_context* /*context*/, std::uint8_t /*port_num*/,
                    _compat_ibv_port_attr* port_attr) {
  auto& attributes = *reinterpret_cast<ibv_port_attr*>(port_attr);
  attributes.state = static_cast<ibv_port_state>(Port().state);
  attributes.pkey_tbl_len = Port().pkeys_size;
  attributes.lid = Port().base_lid;
  attributes.lmc = Port().lmc;
  attributes.sm_lid = Port().sm_lid;
  attributes.link_layer = IBV_LINK_LAYER_INFINIBAND;
  return 0;
}

int ibv_query_gid(ibv_context* /*context*/, std::uint8_t /*port_num*/, int index, ibv_gid* gid) {
  gid->global = {Port().gid_prefix, index == 0 ? Port().port_guid : 0};
  return 0;
}

int ibv_query_pkey(ibv_context* /*context*/, std::uint8_t /*port_num*/, int index, __be16* pkey) {
  *pkey = htobe16(Port().pkeys[index]);
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  std::array<char, 32> text{};
  if (recv(context->async_fd, text.data(), text.size() - 1, 0) < 0) return -1;
  int type = 0;
  std::istringstream(text.data()) >> type >> Port().state >> Port().base_lid;
  event->event_type = static_cast<ibv_event_type>(type);
  event->element.port_num = 1;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {}

}  // extern "C"
