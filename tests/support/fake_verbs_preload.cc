// Stands in for libibverbs, and for the kernel's news of devices. FakeVerbs drives it through the
// folder FAKE_VERBS_DIR, without which the host has no verbs at all:
//   NAME.device  the errno of opening it, then "GUID STATE LID SM_LID" for each port
//   NAME.events  a datagram socket of the open device, which takes "EVENT PORT"
//   NAME/        stands for its folder in sysfs, if it is there
//   uevents      a datagram socket in place of NETLINK_KOBJECT_UEVENT
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

namespace {

std::filesystem::path Folder() {
  const char* folder = getenv("FAKE_VERBS_DIR");
  return folder == nullptr ? "" : folder;
}

struct Described {
  struct Port {
    std::uint64_t guid;
    int state;
    std::uint16_t lid;
    std::uint16_t manager;
  };

  explicit Described(const ibv_device* device) {
    std::ifstream file(Folder() / (std::string(device->name) + ".device"));
    file >> error;
    for (Port port{}; file >> port.guid >> port.state >> port.lid >> port.manager;) {
      ports.push_back(port);
    }
  }
  int ErrorAt(std::size_t port) const {
    return error == 0 && port - 1 >= ports.size() ? EINVAL : error;
  }

  int error = ENODEV;
  std::vector<Port> ports;
};

int Listen(const std::string& name, int flags) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (Folder() / name).string().copy(address.sun_path, sizeof address.sun_path - 1);
  unlink(address.sun_path);
  const int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | flags, 0);
  syscall(SYS_bind, listener, &address, sizeof address);
  return listener;
}

}  // namespace

extern "C" {

int bind(int fd, const sockaddr* addr, socklen_t len) noexcept {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  if (addr->sa_family != AF_NETLINK || protocol != NETLINK_KOBJECT_UEVENT || Folder().empty()) {
    return syscall(SYS_bind, fd, addr, len);
  }
  const int listener = Listen("uevents", SOCK_NONBLOCK);
  dup2(listener, fd);
  return close(listener);
}

ibv_device** ibv_get_device_list(int* num_devices) {
  if (Folder().empty()) {
    errno = ENOSYS;
    return nullptr;
  }
  static std::map<std::string, ibv_device> known;
  std::vector<ibv_device*> listed;
  for (const auto& file : std::filesystem::directory_iterator(Folder())) {
    if (file.path().extension() != ".device") continue;
    const std::string name = file.path().stem();
    name.copy(listed.emplace_back(&known[name])->name, IBV_SYSFS_NAME_MAX - 1);
  }
  *num_devices = listed.size();
  auto** list = new ibv_device*[listed.size() + 1]();
  std::copy(listed.begin(), listed.end(), list);
  for (ibv_device* device : listed) {
    (Folder() / device->name).string().copy(device->ibdev_path, IBV_SYSFS_PATH_MAX - 1);
  }
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

ibv_context* ibv_open_device(ibv_device* device) {
  if (const int error = Described(device).error; error != 0) {
    errno = error;
    return nullptr;
  }
  return new ibv_context{.device = device,
                         .async_fd = Listen(std::string(device->name) + ".events", 0)};
}

int ibv_close_device(ibv_context* context) {
  close(context->async_fd);
  delete context;
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const Described described(context->device);
  device_attr->phys_port_cnt = described.ports.size();
  return described.error;
}

// The parentheses keep the macro of that name away. It passes a whole ibv_port_attr.
int(ibv_query_port)(ibv_context* context, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const Described described(context->device);
  if (const int error = described.ErrorAt(port_num)) return error;
  const Described::Port& port = described.ports[port_num - 1];
  *reinterpret_cast<ibv_port_attr*>(port_attr) = {.state = static_cast<ibv_port_state>(port.state),
                                                  .pkey_tbl_len = 3,
                                                  .lid = port.lid,
                                                  .sm_lid = port.manager,
                                                  .link_layer = IBV_LINK_LAYER_INFINIBAND};
  return 0;
}

int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int /*index*/, ibv_gid* gid) {
  const Described described(context->device);
  if (described.ErrorAt(port_num) != 0) return -1;
  gid->global = {htobe64(0xfe80ULL << 48), htobe64(described.ports[port_num - 1].guid)};
  return 0;
}

int ibv_query_pkey(ibv_context* context, std::uint8_t port_num, int index, __be16* pkey) {
  constexpr std::array<std::uint16_t, 3> kTable = {0xffff, 0x8000, 0x0012};  // One is blank.
  if (Described(context->device).ErrorAt(port_num) != 0) return -1;
  *pkey = htobe16(kTable.at(index));
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  std::array<char, 32> text{};
  if (recv(context->async_fd, text.data(), text.size() - 1, 0) < 0) return -1;
  int type = 0;
  std::istringstream(text.data()) >> type >> event->element.port_num;
  event->event_type = static_cast<ibv_event_type>(type);
  return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {}

}  // extern "C"
